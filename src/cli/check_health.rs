//! `toolgate check-health`, for an image that holds no other HTTP client.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::time::Duration;

use crate::server::StartError;

const TIMEOUT: Duration = Duration::from_secs(2);

pub fn run(mut ops: SocketAddr) -> Result<(), StartError> {
    if ops.ip().is_unspecified() {
        ops.set_ip(if ops.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    let line = status_line(ops).map_err(|error| StartError(format!("no gateway answers on {ops}: {error}")))?;
    if line.split(' ').nth(1) != Some("200") {
        return Err(StartError(format!("the gateway on {ops} is not ready: {:?}", line.trim())));
    }
    println!("ready");
    Ok(())
}

fn status_line(ops: SocketAddr) -> io::Result<String> {
    #[expect(clippy::disallowed_methods, reason = "the gateway's own port, which no tenant chose")]
    let mut tcp = TcpStream::connect_timeout(&ops, TIMEOUT)?;
    tcp.set_read_timeout(Some(TIMEOUT))?;
    tcp.write_all(b"GET /readyz HTTP/1.0\r\n\r\n")?;
    BufReader::new(tcp).lines().next().transpose().map(Option::unwrap_or_default)
}
