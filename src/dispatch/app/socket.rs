//! Moves the frames of one app's socket, and closes it when the app is slow, floods or talks nonsense.

use std::num::NonZero;
use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use governor::{Quota, RateLimiter};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::connection::{AppConnection, Outgoing};
use super::frames::{self, Closing};
use crate::base::offload;

/// Frames that answer no waiting call, such as pings and late results.
const STRAY_FRAMES: Quota = Quota::per_second(NonZero::new(100).unwrap()).allow_burst(NonZero::new(200).unwrap());
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn close((mut sink, mut stream): (SplitSink<WebSocket, Message>, SplitStream<WebSocket>), why: Closing) {
    let goodbye = async {
        sink.send(Message::Close(Some(CloseFrame { code: why.code, reason: why.reason.into() }))).await?;
        // Closing with unread input would reset the connection, and could take the reason with it.
        while stream.next().await.transpose()?.is_some() {}
        // The rest of an oversized frame cannot be read, so the app is only given time to read the reason.
        if why.code == Closing::TOO_BIG {
            std::future::pending::<()>().await;
        }
        Ok::<_, axum::Error>(())
    };
    let _ = timeout(CLOSE_TIMEOUT, goodbye).await;
    let _ = timeout(CLOSE_TIMEOUT, sink.close()).await;
}

pub async fn read(
    stream: &mut SplitStream<WebSocket>,
    connection: &AppConnection,
    ping_every: Duration,
    max_bytes: usize,
) -> Closing {
    let stray_frames = RateLimiter::direct(STRAY_FRAMES);
    loop {
        let Ok(message) = timeout(ping_every * 2, stream.next()).await else {
            return Closing::too_slow();
        };
        let answered_a_call = match message {
            Some(Ok(Message::Text(text))) => {
                match offload::sized(text.len(), move || frames::decode_result(text.as_bytes())).await {
                    Ok((call_id, answer)) => connection.deliver(&call_id, answer),
                    Err(why) => return why,
                }
            }
            Some(Ok(Message::Ping(_) | Message::Pong(_))) => false,
            Some(Ok(Message::Binary(_))) => return Closing::new(Closing::NOT_TEXT, "Frames must be JSON text."),
            Some(Err(error)) => return broken(error, max_bytes),
            Some(Ok(Message::Close(_))) | None => return Closing::gone(),
        };
        if !answered_a_call && stray_frames.check().is_err() {
            return Closing::new(Closing::POLICY, "The app sent over 100 frames a second that answer no call.");
        }
    }
}

pub async fn write(
    sink: &mut SplitSink<WebSocket, Message>,
    mut outbox: mpsc::Receiver<Outgoing>,
    connection: &AppConnection,
    ping_every: Duration,
) -> Closing {
    let mut pings = interval_at(Instant::now() + ping_every, ping_every);
    loop {
        let (message, outgoing) = tokio::select! {
            _ = pings.tick() => (Message::Ping(Default::default()), None),
            Some(outgoing) = outbox.recv() => match connection.take_frame(&outgoing) {
                Some(frame) => (Message::text(frame), Some(outgoing)),
                None => continue,
            },
        };
        match timeout(ping_every, sink.send(message)).await {
            Ok(Ok(())) => outgoing.iter().for_each(|outgoing| connection.written(outgoing)),
            Ok(Err(_)) => return Closing::gone(),
            Err(_) => return Closing::too_slow(),
        }
    }
}

pub async fn drained(connection: &AppConnection, draining: &CancellationToken) {
    draining.cancelled().await;
    while !connection.is_idle() {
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
