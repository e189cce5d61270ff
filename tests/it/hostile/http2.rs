//! Many calls on one connection to the gateway.

use bytes::Bytes;
use h2::client::{Builder, ResponseFuture, SendRequest};
use serde_json::json;
use tokio::net::TcpStream;

use crate::support::{ADMIN_KEY, Gateway, Tool};

/// The gateway may send `window` bytes of each response's body.
pub async fn connect(gateway: &Gateway, window: u32) -> SendRequest<Bytes> {
    let tcp = TcpStream::connect(gateway.addr).await.unwrap();
    tcp.set_nodelay(true).unwrap();
    let (client, connection) = Builder::new().initial_window_size(window).handshake(tcp).await.unwrap();
    tokio::spawn(connection);
    client
}

pub fn call(client: &mut SendRequest<Bytes>, tool: &Tool) -> Result<ResponseFuture, h2::Error> {
    let request = http::Request::post("http://gateway/v1/calls")
        .header("authorization", format!("Bearer {ADMIN_KEY}"))
        .header("content-type", "application/json");
    let (response, mut body) = client.send_request(request.body(()).unwrap(), false)?;
    body.send_data(json!({"tool": tool.name}).to_string().into(), true)?;
    Ok(response)
}
