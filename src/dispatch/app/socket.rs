//! Moves the frames of one app's socket, and closes it when the app is slow, floods or talks nonsense.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket};
use futures_util::future::OptionFuture;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use governor::{Quota, RateLimiter};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::frames::{Answer, Closing};
use super::link::{Link, Outgoing};
use super::relay::Announcement;
use crate::base::offload;
use crate::infra::config::Config;
use crate::model::id::RuntimeId;
use crate::service::catalog::Org;
use crate::service::gateway::Gateway;

/// Frames that answer no waiting call, such as pings and late results.
const STRAY_FRAMES: Quota = Quota::per_second(NonZero::new(100).unwrap()).allow_burst(NonZero::new(200).unwrap());
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// `socket` is first polled once the session is taken, so that an app that sees its socket open can be called at once.
pub async fn serve(
    socket: impl Future<Output = Option<WebSocket>>,
    gateway: &Gateway,
    org: &Org,
    session_id: &RuntimeId,
) {
    let Gateway { sockets, config, draining, .. } = gateway;
    let (link, outbox) = Link::new();
    sockets.attach(org, session_id, &link);
    let mut announcement = Announcement::make(gateway, &org.id, session_id).await;
    let mut halves = socket.await.map(StreamExt::split);
    let why = match &mut halves {
        None => gone(),
        Some((sink, stream)) => tokio::select! {
            why = link.closing.wait() => why.clone(),
            Some(()) = OptionFuture::from(announcement.as_mut().map(|made| made.lost(&link.contested))) => Closing::replaced(),
            why = read(stream, &link, config) => why,
            why = write(sink, outbox, &link, config.app.ping_every_secs.get()) => why,
            () = drained(&link, draining) => Closing::new(Closing::GOING_AWAY, "The gateway is stopping; connect again."),
        },
    };
    sockets.detach(org, session_id, &link);
    link.close(why.clone());

    tokio::join!(
        OptionFuture::from(halves.map(|halves| say_goodbye(halves, why))),
        OptionFuture::from(announcement.map(Announcement::withdraw)),
    );
}

async fn say_goodbye((mut sink, mut stream): (SplitSink<WebSocket, Message>, SplitStream<WebSocket>), why: Closing) {
    let goodbye = async {
        sink.send(Message::Close(Some(CloseFrame { code: why.code, reason: why.reason.into() }))).await?;
        // Closing with unread input would reset the connection, and could take the reason with it.
        while stream.next().await.transpose()?.is_some() {}
        if why.code == Closing::TOO_BIG {
            std::future::pending::<()>().await;
        }
        Ok::<_, axum::Error>(())
    };
    let _ = timeout(CLOSE_TIMEOUT, goodbye).await;
    let _ = timeout(CLOSE_TIMEOUT, sink.close()).await;
}

async fn read(stream: &mut SplitStream<WebSocket>, link: &Link, config: &Config) -> Closing {
    let stray_frames = RateLimiter::direct(STRAY_FRAMES);
    loop {
        let Ok(message) = timeout(config.app.ping_every_secs.get() * 2, stream.next()).await else {
            return Closing::too_slow();
        };
        let answered_a_call = match message {
            Some(Ok(Message::Text(text))) => {
                match offload::sized(text.len(), move || Answer::decode(text.as_bytes())).await {
                    Ok(answer) => link.deliver(answer),
                    Err(why) => return why,
                }
            }
            Some(Ok(Message::Ping(_) | Message::Pong(_))) => false,
            Some(Ok(Message::Binary(_))) => return Closing::new(Closing::NOT_TEXT, "Frames must be JSON text."),
            Some(Err(error)) => return broken(error, config.limits.response_max_bytes),
            Some(Ok(Message::Close(_))) | None => return gone(),
        };
        if !answered_a_call && stray_frames.check().is_err() {
            return Closing::new(Closing::POLICY, "The app sent over 100 frames a second that answer no call.");
        }
    }
}

async fn write(
    sink: &mut SplitSink<WebSocket, Message>,
    mut outbox: mpsc::Receiver<Outgoing>,
    link: &Link,
    ping_every: Duration,
) -> Closing {
    let mut pings = interval_at(Instant::now() + ping_every, ping_every);
    loop {
        let (message, outgoing) = tokio::select! {
            _ = pings.tick() => (Message::Ping(Default::default()), None),
            Some(outgoing) = outbox.recv() => match link.take_frame(&outgoing) {
                Some(frame) => (Message::text(frame), Some(outgoing)),
                None => continue,
            },
        };
        match timeout(ping_every, sink.send(message)).await {
            Ok(Ok(())) => outgoing.iter().for_each(|outgoing| link.written(outgoing)),
            Ok(Err(_)) => return gone(),
            Err(_) => return Closing::too_slow(),
        }
    }
}

async fn drained(link: &Arc<Link>, draining: &CancellationToken) {
    draining.cancelled().await;
    while !link.is_idle() {
        sleep(Duration::from_millis(20)).await;
    }
}

fn broken(error: axum::Error, max_bytes: usize) -> Closing {
    match error.into_inner().downcast_ref() {
        Some(tungstenite::Error::Capacity(_)) => {
            Closing::new(Closing::TOO_BIG, &format!("The frame is over response_max_bytes = {max_bytes}."))
        }
        Some(tungstenite::Error::Utf8(_)) => Closing::new(Closing::NOT_JSON, "The frame is not UTF-8."),
        _ => Closing::new(Closing::POLICY, "The frame breaks the WebSocket protocol."),
    }
}

fn gone() -> Closing {
    Closing::new(Closing::GOING_AWAY, "")
}
