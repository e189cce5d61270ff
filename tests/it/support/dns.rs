//! A DNS server whose records a test can change. A name without records is NXDOMAIN.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hickory_resolver::proto::op::{Message, OpCode, ResponseCode};
use hickory_resolver::proto::rr::{RData, Record, RecordType};
use parking_lot::Mutex;
use tokio::net::UdpSocket;
use tokio_util::task::AbortOnDropHandle;

pub struct Dns {
    pub addr: SocketAddr,
    zone: Arc<Mutex<Zone>>,
    _server: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Zone {
    records: HashMap<String, (Vec<IpAddr>, u32)>,
    asked: Vec<String>,
    silent: bool,
    delay: Duration,
    failure: Option<ResponseCode>,
}

impl Dns {
    pub async fn start() -> Dns {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let zone = Arc::<Mutex<Zone>>::default();
        Dns {
            addr: socket.local_addr().unwrap(),
            zone: zone.clone(),
            _server: AbortOnDropHandle::new(tokio::spawn(serve(socket, zone))),
        }
    }

    /// Replaces the addresses of `name`, given in lower-case ASCII without the final dot.
    pub fn set(&self, name: &str, addresses: &[&str], ttl: u32) {
        let addresses: Vec<IpAddr> = addresses.iter().map(|ip| ip.parse().unwrap()).collect();
        assert!(addresses.iter().all(IpAddr::is_loopback), "tests stay on loopback");
        self.zone.lock().records.insert(name.to_owned(), (addresses, ttl));
    }

    /// Leaves every later query unanswered.
    pub fn fall_silent(&self) {
        self.zone.lock().silent = true;
    }

    pub fn delay(&self, delay: Duration) {
        self.zone.lock().delay = delay;
    }

    pub fn fail_with(&self, code: ResponseCode) {
        self.zone.lock().failure = Some(code);
    }

    /// The name in each query so far.
    pub fn asked(&self) -> Vec<String> {
        self.zone.lock().asked.clone()
    }
}

async fn serve(socket: UdpSocket, zone: Arc<Mutex<Zone>>) {
    let (socket, mut packet) = (Arc::new(socket), [0; 4096]);
    while let Ok((length, peer)) = socket.recv_from(&mut packet).await {
        let Some(response) = zone.lock().answer(&packet[..length]) else { continue };
        let (socket, delay) = (socket.clone(), zone.lock().delay);
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            socket.send_to(&response, peer).await
        });
    }
}

impl Zone {
    fn answer(&mut self, packet: &[u8]) -> Option<Vec<u8>> {
        let request = Message::from_vec(packet).ok()?;
        let query = request.queries.first()?;
        let name = query.name.to_ascii().trim_end_matches('.').to_lowercase();
        self.asked.push(name.clone());
        if self.silent {
            return None;
        }

        let mut response = Message::response(request.metadata.id, OpCode::Query);
        response.metadata.authoritative = true;
        response.metadata.recursion_available = true;
        response.add_query(query.clone());
        let Some((addresses, ttl)) = self.records.get(&name).filter(|_| self.failure.is_none()) else {
            response.metadata.response_code = self.failure.unwrap_or(ResponseCode::NXDomain);
            return response.to_vec().ok();
        };
        for address in addresses {
            let data = match (query.query_type, *address) {
                (RecordType::A, IpAddr::V4(ip)) => RData::A(ip.into()),
                (RecordType::AAAA, IpAddr::V6(ip)) => RData::AAAA(ip.into()),
                _ => continue,
            };
            response.add_answer(Record::from_rdata(query.name.clone(), *ttl, data));
        }
        response.to_vec().ok()
    }
}
