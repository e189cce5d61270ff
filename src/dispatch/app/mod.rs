//! The transport of app tools: the person's own app answers a call over its session's WebSocket.

mod connection;
pub mod frames;
pub mod relay;
mod socket;
mod sockets;
mod wire;

use std::sync::Arc;

use futures_util::future::OptionFuture;
use hyper::upgrade::Upgraded;
use tokio_util::sync::CancellationToken;

pub use self::connection::AppCall;
use self::connection::{AppAnswer, AppConnection};
use self::frames::Closing;
use self::relay::{LeaseKeeper, Relay};
pub use self::sockets::Sockets;
use super::answer::Answer;
use crate::infra::config;
use crate::infra::tenant::Tenant;
use crate::model::id::RuntimeId;
use crate::model::tool::ToolRecord;

pub struct Apps {
    pub sockets: Arc<Sockets>,
    /// `None` where there can be no other replica, or nothing can be sealed for one.
    pub relay: Option<Arc<Relay>>,
    pub settings: config::App,
    pub max_frame_bytes: usize,
    /// Once this is cancelled, each socket closes when its calls have ended.
    pub draining: CancellationToken,
}

impl Apps {
    pub(super) async fn send(&self, org: &Arc<Tenant>, tool: &ToolRecord, call: AppCall<'_>) -> AppAnswer {
        let connection = call.invocation.session_id.as_ref().and_then(|session| self.sockets.get(org.serial, session));
        match (connection, &self.relay) {
            (Some(connection), _) => connection.call(call).await,
            (None, Some(relay)) => (Answer::Final(relay.call(org, tool, call).await), None),
            (None, None) => (connection::not_connected().into(), None),
        }
    }

    /// Serves a session's socket until it closes, or its organisation is `barred`. `opening` is first polled once calls
    /// can find the session, so that an app which sees its socket open can be called at once.
    pub async fn serve(
        &self,
        opening: impl Future<Output = Option<Upgraded>>,
        org: &Arc<Tenant>,
        session_id: &RuntimeId,
        barred: impl Future<Output = ()>,
    ) {
        let (connection, outbox) = AppConnection::new();
        self.sockets.attach(org.serial, session_id, &connection);
        let mut lease =
            OptionFuture::from(self.relay.as_ref().map(|relay| LeaseKeeper::take(relay, org, session_id))).await;
        let mut socket = opening.await.map(|socket| wire::split(socket, self.max_frame_bytes, &org.memory));
        let ping_every = self.settings.ping_every_secs.get();
        let why = match &mut socket {
            None => Closing::gone(),
            Some((reader, writer)) => tokio::select! {
                () = barred => Closing::barred(),
                why = connection.closing.wait() => why.clone(),
                Some(()) = OptionFuture::from(lease.as_mut().map(|lease| lease.lost(&connection.contested))) => {
                    Closing::replaced()
                }
                why = socket::read(reader, &connection, &org.lane, ping_every) => why,
                why = socket::write(writer, outbox, &connection, ping_every) => why,
                () = socket::drained(&connection, &self.draining) => Closing::stopping(),
            },
        };
        self.sockets.detach(org.serial, session_id, &connection);
        connection.close(why.clone());
        tokio::join!(
            OptionFuture::from(socket.map(|socket| socket::close(socket, why))),
            OptionFuture::from(lease.map(LeaseKeeper::release)),
        );
    }
}
