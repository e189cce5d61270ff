//! Carries an app call to the replica that has its socket, and the result back, in sealed rows.

mod caller;
mod holding;
mod inbox;

use std::collections::HashMap;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};

pub use holding::Announcement;
pub use inbox::read_forever;

use crate::base::clock::Millis;
use crate::infra::store::relay::{self, Letter};
use crate::model::call::Invocation;
use crate::model::id::{self, RuntimeId};
use crate::model::outcome::Report;
use crate::model::seal::{Keyring, Place};
use crate::model::tool::Definition;
use crate::service::gateway::Gateway;

pub struct Relay {
    /// Names this process, and is its notification channel.
    replica: String,
    arrived: Notify,
    /// Calls made here, by the id of their letter, each with the replica that it went to.
    awaited: Mutex<HashMap<String, (String, oneshot::Sender<Report>)>>,
    /// Calls served here for others, likewise. Dropping the sender cancels one.
    served: Mutex<HashMap<String, oneshot::Sender<()>>>,
}

/// Sealed as this JSON. Replicas of two releases exchange it during an upgrade.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Message {
    Call(Box<RelayedCall>),
    /// Like the next, with the id of the call's letter.
    Result {
        call: String,
        report: Box<Report>,
    },
    Cancel {
        call: String,
    },
    /// A socket for this session was opened on another replica.
    Contested {
        org_id: String,
        session_id: RuntimeId,
    },
}

#[derive(Serialize, Deserialize)]
struct RelayedCall {
    from: String,
    org_id: String,
    invocation: Invocation,
    /// As the caller's replica knows it, which the other may not yet.
    tool: Definition,
    timeout_ms: Millis,
}

impl Relay {
    pub fn new() -> Self {
        let replica = id::generate("replica_");
        Self { replica, arrived: Notify::new(), awaited: Mutex::default(), served: Mutex::default() }
    }
}

impl Message {
    fn seal(&self, keyring: &Keyring) -> Letter {
        let id = id::generate("rly_");
        Letter { sealed: keyring.seal(place(&id), self).expect("there is no relay without a key"), id }
    }

    fn open(letter: &Letter, keyring: &Keyring) -> Option<Self> {
        keyring.open(place(&letter.id), &letter.sealed).ok()
    }
}

/// False if the letter may not have been written.
async fn post(gateway: &Gateway, replica: &str, letter: Letter) -> bool {
    let replica = replica.to_owned();
    gateway.store.write(move |db| Box::pin(async move { relay::post(db, &replica, &letter).await })).await.is_ok()
}

fn place(id: &str) -> Place<'_> {
    Place { column: "relay.sealed", row: id }
}
