//! A mail server that keeps what it is sent.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::{Gate, eventually};

pub struct Smtp {
    pub addr: SocketAddr,
    state: Arc<Mutex<State>>,
    _server: AbortOnDropHandle<()>,
}

#[derive(Clone, Debug, Default)]
pub struct Mail {
    pub from: String,
    pub to: Vec<String>,
    /// Headers and body, with quoted-printable's soft line breaks undone.
    pub text: String,
}

#[derive(Default)]
struct State {
    connections: usize,
    mails: Vec<Mail>,
}

impl Smtp {
    pub async fn start() -> Smtp {
        let gate = Gate::default();
        gate.open();
        Smtp::behind(&gate).await
    }

    /// Accepts connections at once, and greets them when the gate is open.
    pub async fn behind(gate: &Gate) -> Smtp {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let addr = listener.local_addr().unwrap();
        let state = Arc::new(Mutex::new(State::default()));
        let (gate, shared) = (gate.clone(), state.clone());
        let server = tokio::spawn(async move {
            let mut sessions = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                shared.lock().connections += 1;
                sessions.spawn(converse(stream, gate.clone(), shared.clone()));
            }
        });
        Smtp { addr, state, _server: AbortOnDropHandle::new(server) }
    }

    pub fn connections(&self) -> usize {
        self.state.lock().connections
    }

    pub fn mails(&self) -> Vec<Mail> {
        self.state.lock().mails.clone()
    }

    pub async fn wait_for_mails(&self, count: usize) -> Vec<Mail> {
        eventually(&format!("{count} mails"), async || self.mails().len() >= count).await;
        self.mails()
    }
}

async fn converse(stream: TcpStream, gate: Gate, state: Arc<Mutex<State>>) -> io::Result<()> {
    gate.pass().await;
    let (reader, mut writer) = stream.into_split();
    let mut lines = BufReader::new(reader).lines();
    let mut mail = Mail::default();
    writer.write_all(b"220 mail.example.test ESMTP\r\n").await?;
    while let Some(line) = lines.next_line().await? {
        let address = || line.split(['<', '>']).nth(1).unwrap_or_default().to_owned();
        match line.get(..4).unwrap_or_default().to_ascii_uppercase().as_str() {
            "MAIL" => mail = Mail { from: address(), ..Mail::default() },
            "RCPT" => mail.to.push(address()),
            "DATA" => {
                writer.write_all(b"354 Go ahead\r\n").await?;
                loop {
                    let line = lines.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
                    if line == "." {
                        break;
                    }
                    mail.text += line.strip_prefix('.').unwrap_or(&line);
                    mail.text += "\n";
                }
                mail.text = mail.text.replace("=\n", "");
                state.lock().mails.push(std::mem::take(&mut mail));
            }
            "QUIT" => return writer.write_all(b"221 Bye\r\n").await,
            _ => {}
        }
        writer.write_all(b"250 OK\r\n").await?;
    }
    Ok(())
}
