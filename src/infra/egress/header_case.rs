//! Sends header names over HTTP/1.1 as they were saved, for the servers that mind their case.

use futures_util::FutureExt;
use http::{Extensions, Request};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// hyper's own record of how some names are spelled.
pub struct HeaderCase(pub(super) Extensions);

impl HeaderCase {
    /// Takes valid header names. `None` if all are in title case, in which names are sent anyway.
    pub fn of<'a>(names: impl Iterator<Item = &'a str>) -> Option<Self> {
        let lines: String = names.filter(|name| !is_title_case(name)).flat_map(|name| [name, ":\r\n"]).collect();
        (!lines.is_empty()).then(|| Self(parsed_by_hyper(&format!("HTTP/1.1 204 No Content\r\n{lines}\r\n"))))
    }
}

/// hyper makes its record only of a message that it has read, for proxies to pass on. So it reads one from memory.
fn parsed_by_hyper(answer: &str) -> Extensions {
    let (ours, mut theirs) = tokio::io::duplex(answer.len());
    let mut builder = http1::Builder::new();
    // The record points into the read buffer, which therefore lives as long as the tool.
    builder.preserve_header_case(true).read_buf_exact_size(Some(answer.len() + 1));
    let mut exchange = Box::pin(tokio::task::unconstrained(async {
        let (mut sender, connection) = builder.handshake(TokioIo::new(ours)).await.ok()?;
        let answering = async move {
            theirs.read_u8().await?;
            theirs.write_all(answer.as_bytes()).await
        };
        let (answered, ..) = tokio::join!(sender.send_request(Request::new(String::new())), connection, answering);
        answered.ok()
    }));
    // Nothing here waits for the outside, so each poll makes progress.
    let answered = std::iter::repeat_with(|| exchange.as_mut().now_or_never()).take(100).flatten().next();
    answered.flatten().expect("the names are valid").into_parts().0.extensions
}

fn is_title_case(name: &str) -> bool {
    name.split('-').all(|word| {
        let mut letters = word.bytes();
        !letters.next().is_some_and(|first| first.is_ascii_lowercase())
            && !letters.any(|next| next.is_ascii_uppercase())
    })
}
