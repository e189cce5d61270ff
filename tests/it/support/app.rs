//! The person's app: a WebSocket client that answers app tools.

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{WebSocketStream, client_async};

use super::{Api, soon};

pub struct App {
    pub socket: WebSocketStream<TcpStream>,
}

impl App {
    pub async fn token(api: &Api, session: &str) -> String {
        let reply = api.post_raw(&format!("/v1/sessions/{session}/app-token"), "").await.expect(201);
        reply.json["token"].as_str().unwrap().to_owned()
    }

    pub async fn connect(api: &Api, session: &str) -> App {
        App::open(api, &App::token(api, session).await).await.expect("the socket opens")
    }

    /// The error is the status that refused the handshake.
    pub async fn open(api: &Api, token: &str) -> Result<App, u16> {
        let stream = TcpStream::connect(api.addr).await.unwrap();
        stream.set_nodelay(true).unwrap();
        match soon("the handshake", client_async(format!("ws://{}/v1/app?token={token}", api.addr), stream)).await {
            Ok((socket, _)) => Ok(App { socket }),
            Err(Error::Http(response)) => Err(response.status().as_u16()),
            Err(error) => panic!("the handshake broke: {error}"),
        }
    }

    pub async fn send(&mut self, message: impl Into<Message>) {
        soon("the gateway to read", self.socket.send(message.into())).await.unwrap();
    }

    /// The next message of any kind. Reading also answers pings.
    pub async fn message(&mut self) -> Message {
        soon("a frame", self.socket.next()).await.expect("an open socket").unwrap()
    }

    /// The next frame that is not a ping or a pong, which must be JSON text.
    pub async fn frame(&mut self) -> Value {
        let message = soon("a text frame", async {
            loop {
                match self.message().await {
                    Message::Ping(_) | Message::Pong(_) => {}
                    message => return message,
                }
            }
        });
        match message.await {
            Message::Text(text) => serde_json::from_str(&text).unwrap(),
            other => panic!("expected text, got {other:?}"),
        }
    }

    pub async fn answer(&mut self, call_id: &Value, result: Value) {
        self.send(json!({"type": "tool_result", "call_id": call_id, "result": result}).to_string()).await;
    }

    /// Answers the next call with its own arguments.
    pub async fn echo(&mut self) {
        let call = self.frame().await;
        assert_eq!(call["type"], "tool_call");
        self.answer(&call["call_id"], call["arguments"].clone()).await;
    }

    /// Waits for `count` calls, then answers each with its argument `n`, the last first.
    pub async fn answer_in_reverse(&mut self, count: usize) {
        let mut frames = Vec::new();
        for _ in 0..count {
            frames.push(self.frame().await);
        }
        for frame in frames.iter().rev() {
            self.answer(&frame["call_id"], frame["arguments"]["n"].clone()).await;
        }
    }

    /// Returns once the gateway has read all that was sent, asserting that it sent no frame meanwhile.
    pub async fn assert_quiet(&mut self) {
        self.send(Message::Ping("quiet?".into())).await;
        let mut message = self.message().await;
        if message.is_ping() {
            message = self.message().await;
        }
        assert_eq!(message, Message::Pong("quiet?".into()));
    }

    /// Reads up to the close frame, and returns its code and reason.
    pub async fn closed(mut self) -> (u16, String) {
        soon("a close frame", async {
            loop {
                if let Message::Close(frame) = self.message().await {
                    let frame = frame.expect("a close code");
                    return (frame.code.into(), frame.reason.to_string());
                }
            }
        })
        .await
    }
}
