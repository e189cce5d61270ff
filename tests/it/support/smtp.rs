//! A mail server that keeps what it is sent. It refuses addresses that start with `gone`.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::{Gate, Identity, eventually};

pub struct Smtp {
    pub addr: SocketAddr,
    state: Arc<Mutex<State>>,
    _server: AbortOnDropHandle<()>,
}

#[derive(Clone, Debug, Default)]
pub struct Mail {
    /// The name that the client gave for itself.
    pub client: String,
    pub is_encrypted: bool,
    pub from: String,
    pub to: Vec<String>,
    /// Headers and body, with quoted-printable's soft line breaks undone.
    pub text: String,
}

#[derive(Default)]
struct State {
    connections: usize,
    mails: Vec<Mail>,
    tls: Option<TlsAcceptor>,
    /// For each AUTH, whether it was encrypted.
    sign_ins: Vec<bool>,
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

    pub fn offer_starttls(&self, Identity { certificate, key }: Identity) {
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key);
        self.state.lock().tls = Some(Arc::new(config.unwrap()).into());
    }

    pub fn sign_ins(&self) -> Vec<bool> {
        self.state.lock().sign_ins.clone()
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

async fn converse(mut stream: TcpStream, gate: Gate, state: Arc<Mutex<State>>) -> io::Result<()> {
    gate.pass().await;
    stream.write_all(b"220 mail.example.test ESMTP\r\n").await?;
    let tls = state.lock().tls.clone();
    obey(&mut stream, false, &state).await?;
    match tls {
        Some(tls) => obey(tls.accept(stream).await?, true, &state).await,
        None => Ok(()),
    }
}

/// Returns at QUIT and at STARTTLS.
async fn obey(stream: impl AsyncRead + AsyncWrite, is_encrypted: bool, state: &Mutex<State>) -> io::Result<()> {
    let (reader, mut writer) = tokio::io::split(stream);
    let mut lines = BufReader::new(reader).lines();
    let mut mail = Mail { is_encrypted, ..Mail::default() };
    while let Some(line) = lines.next_line().await? {
        let address = || line.split(['<', '>']).nth(1).unwrap_or_default().to_owned();
        let mut answer = "250 OK\r\n";
        match line.get(..4).unwrap_or_default().to_ascii_uppercase().as_str() {
            "EHLO" => {
                mail.client = line[5..].to_owned();
                answer = match state.lock().tls {
                    Some(_) if !is_encrypted => "250-Hello\r\n250-STARTTLS\r\n250 AUTH PLAIN\r\n",
                    _ => "250-Hello\r\n250 AUTH PLAIN\r\n",
                };
            }
            "STAR" => return writer.write_all(b"220 Go ahead\r\n").await,
            "AUTH" => {
                state.lock().sign_ins.push(is_encrypted);
                answer = "235 Welcome\r\n";
            }
            "MAIL" => mail.from = address(),
            "RCPT" if address().starts_with("gone") => answer = "550 No such user\r\n",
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
        writer.write_all(answer.as_bytes()).await?;
    }
    Ok(())
}
