//! Moves the frames of one app's socket, and closes it when the app is slow, floods or talks nonsense.

use std::num::NonZero;
use std::time::Duration;

use governor::{Quota, RateLimiter};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tungstenite::protocol::frame::coding::{Data, OpCode};
use tungstenite::protocol::frame::{CloseFrame, Frame};

use super::connection::{AppConnection, Outgoing};
use super::frames::{self, Closing};
use super::wire::{Incoming, Reader, Writer};
use crate::base::offload::Lane;

/// Frames that answer no waiting call, such as pings and late results.
const STRAY_FRAMES: Quota = Quota::per_second(NonZero::new(100).unwrap()).allow_burst(NonZero::new(200).unwrap());
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn close((reader, mut writer): (Reader, Writer), why: Closing) {
    let goodbye = async {
        writer.send(Frame::close(Some(CloseFrame { code: why.code.into(), reason: why.reason.into() }))).await?;
        writer.shut_down().await
    };
    // Closing with unread input would reset the connection, and could take the reason with it.
    let _ = timeout(CLOSE_TIMEOUT, async { tokio::join!(goodbye, reader.discard_rest()) }).await;
}

pub async fn read(reader: &mut Reader, connection: &AppConnection, lane: &Lane, ping_every: Duration) -> Closing {
    let stray_frames = RateLimiter::direct(STRAY_FRAMES);
    loop {
        let answered_a_call = match timeout(ping_every * 2, reader.next()).await {
            Ok(Ok(Incoming::Text(text, memory))) => {
                match lane.sized(text.len(), move || frames::decode_result(&text)).await {
                    Ok((call_id, answer)) => connection.deliver(&call_id, answer, memory),
                    Err(why) => return why,
                }
            }
            Ok(Ok(Incoming::Ping(payload))) => {
                connection.answer_ping(payload);
                false
            }
            Ok(Ok(Incoming::Nothing)) => false,
            Ok(Err(why)) => return why,
            Err(_) => return Closing::too_slow(),
        };
        if !answered_a_call && stray_frames.check().is_err() {
            return Closing::new(Closing::POLICY, "The app sent over 100 frames a second that answer no call.");
        }
    }
}

pub async fn write(
    writer: &mut Writer,
    mut outbox: mpsc::Receiver<Outgoing>,
    connection: &AppConnection,
    ping_every: Duration,
) -> Closing {
    let mut pings = interval_at(Instant::now() + ping_every, ping_every);
    loop {
        let (frame, outgoing) = tokio::select! {
            _ = pings.tick() => (Frame::ping(Vec::new()), None),
            Some(outgoing) = outbox.recv() => match (connection.take_frame(&outgoing), outgoing) {
                (_, Outgoing::Pong) => (Frame::pong(connection.take_ping()), None),
                (Some(text), outgoing) => (Frame::message(text, OpCode::Data(Data::Text), true), Some(outgoing)),
                (None, _) => continue,
            },
        };
        match timeout(ping_every, writer.send(frame)).await {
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
