//! What replicas tell each other about app calls.

use serde::{Deserialize, Serialize};

use crate::base::clock::Millis;
use crate::base::json::Raw;
use crate::infra::store::relay::Letter;
use crate::model::call::Invocation;
use crate::model::id::{self, RuntimeId};
use crate::model::report::Report;
use crate::model::seal::{Keyring, Place};

/// Sealed as this JSON. Replicas of two releases exchange it during an upgrade.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Call(Box<RelayedCall>),
    /// Here and in `Cancel`, `call` is the id of the call's letter.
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
pub struct RelayedCall {
    pub from: String,
    pub org_id: String,
    /// Names the organisation's incarnation. The first release leaves it out.
    pub org_created_at: Option<Millis>,
    pub invocation: Invocation,
    /// The definition in its stored form, because the other replica may not have loaded the tool yet.
    pub tool: Raw,
    pub timeout_ms: Millis,
}

impl Message {
    pub fn seal(&self, keyring: &Keyring) -> Letter {
        let id = id::generate("rly_");
        Letter { sealed: keyring.seal(place(&id), self).expect("there is no relay without a key"), id }
    }

    pub fn open(letter: &Letter, keyring: &Keyring) -> Option<Self> {
        keyring.open(place(&letter.id), &letter.sealed).ok()
    }
}

fn place(id: &str) -> Place<'_> {
    Place { column: "relay.sealed", row: id }
}
