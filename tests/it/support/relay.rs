//! A TCP relay between a site and its PostgreSQL, which can fail as networks do.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::{Gate, Site};

pub struct Relay {
    state: Arc<Mutex<State>>,
    _accepting: AbortOnDropHandle<()>,
}

struct State {
    /// `None` while the relay is cut.
    links: Option<JoinSet<()>>,
    silenced: Gate,
    server: String,
    accepted: usize,
}

impl Relay {
    /// Gives the site with its store behind the relay.
    pub async fn install(site: Site) -> (Site, Relay) {
        let mut url = url::Url::parse(site.store_url()).unwrap();
        let server = address_of(&url);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let state =
            Arc::new(Mutex::new(State { links: Some(JoinSet::new()), silenced: Gate::default(), server, accepted: 0 }));
        let _accepting = AbortOnDropHandle::new(tokio::spawn(accept(listener, state.clone())));
        (site.set("store.url", url.as_str()), Relay { state, _accepting })
    }

    /// Closes the open connections, and every new one until [`Relay::restore`].
    pub async fn cut(&self) {
        let mut open = self.state.lock().links.take().unwrap();
        open.shutdown().await;
    }

    pub fn restore(&self) {
        self.state.lock().links = Some(JoinSet::new());
    }

    /// The open connections stay open and are acknowledged, but carry nothing ever again. New ones work.
    pub fn silence(&self) {
        std::mem::take(&mut self.state.lock().silenced).open();
    }

    /// New connections go to this server. The open ones stay with the old.
    pub fn redirect(&self, url: &str) {
        self.state.lock().server = address_of(&url.parse().unwrap());
    }

    /// How many it has passed on so far.
    pub fn connections(&self) -> usize {
        self.state.lock().accepted
    }
}

fn address_of(url: &url::Url) -> String {
    format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(5432))
}

async fn accept(listener: TcpListener, state: Arc<Mutex<State>>) {
    while let Ok((client, _)) = listener.accept().await {
        if let State { links: Some(links), silenced, server, accepted } = &mut *state.lock() {
            *accepted += 1;
            links.spawn(link(client, server.clone(), silenced.clone()));
        }
    }
}

async fn link(mut client: TcpStream, server: String, silenced: Gate) {
    let mut server = TcpStream::connect(server).await.unwrap();
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    tokio::select! {
        biased;
        () = silenced.pass() => std::future::pending().await,
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
    }
}
