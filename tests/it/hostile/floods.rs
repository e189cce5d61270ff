//! Endpoints that never finish what they have begun to say.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{Origin, Protocol};

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const CONTINUATION: u8 = 9;
pub const END_HEADERS: u8 = 4;

/// An HTTP/2 frame. A connection's first request is stream 1.
pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// Answers with `opening`, then repeats `refrain` until the gateway hangs up.
pub async fn flood(protocol: Protocol, opening: impl AsRef<[u8]>, refrain: impl AsRef<[u8]>) -> Origin {
    let refrain = refrain.as_ref();
    repeat(protocol, opening.as_ref(), refrain.repeat((16 << 10) / refrain.len() + 1), Duration::ZERO).await
}

/// The same, ten times a second.
pub async fn drip(protocol: Protocol, opening: impl AsRef<[u8]>, refrain: impl AsRef<[u8]>) -> Origin {
    repeat(protocol, opening.as_ref(), refrain.as_ref().to_vec(), Duration::from_millis(100)).await
}

async fn repeat(protocol: Protocol, opening: &[u8], refrain: Vec<u8>, pause: Duration) -> Origin {
    let opening = opening.to_vec();
    Origin::on(protocol)
        .script(move |mut wire, _| {
            let (opening, refrain) = (opening.clone(), refrain.clone());
            async move {
                if protocol == Protocol::Http2 {
                    let one_stream_at_a_time = [0, 3, 0, 0, 0, 1];
                    wire.send(frame(SETTINGS, 0, 0, &one_stream_at_a_time)).await;
                    let _ = skip_to_request(&mut wire.0).await;
                } else {
                    wire.message().await;
                }
                wire.send(opening).await;
                while wire.0.write_all(&refrain).await.is_ok() {
                    tokio::time::sleep(pause).await;
                }
            }
        })
        .await
}

async fn skip_to_request(stream: &mut (impl AsyncReadExt + Unpin)) -> std::io::Result<()> {
    let (mut preface, mut head) = ([0; 24], [0; 9]);
    stream.read_exact(&mut preface).await?;
    while head[3] != HEADERS {
        stream.read_exact(&mut head).await?;
        stream.read_exact(&mut vec![0; u16::from_be_bytes([head[1], head[2]]).into()]).await?;
    }
    Ok(())
}
