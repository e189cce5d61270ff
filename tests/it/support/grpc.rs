//! A thin gRPC client for unary methods.

use std::net::SocketAddr;

use bytes::{BufMut, Bytes};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tonic::{Code, Status};

use super::{ADMIN_KEY, soon};

#[allow(dead_code, reason = "the generated server half has no use in a client")]
pub mod proto {
    tonic::include_proto!("toolgate.v1");
}

/// Clones share one connection.
#[derive(Clone)]
pub struct Grpc {
    addr: SocketAddr,
    sender: SendRequest<Full<Bytes>>,
    metadata: http::HeaderMap,
}

impl Grpc {
    /// Under the admin key.
    pub async fn connect(addr: SocketAddr) -> Grpc {
        let stream = TcpStream::connect(addr).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Grpc::over(stream, addr).await
    }

    pub async fn over(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, addr: SocketAddr) -> Grpc {
        let (sender, connection) = handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Grpc { addr, sender, metadata: http::HeaderMap::new() }.with("authorization", &format!("Bearer {ADMIN_KEY}"))
    }

    /// The same client with one entry of its metadata set.
    pub fn with(&self, name: &'static str, value: &str) -> Grpc {
        let mut client = self.clone();
        client.metadata.insert(name, value.parse().unwrap());
        client
    }

    pub async fn call(&self, request: proto::CallRequest) -> Result<proto::CallResponse, Status> {
        self.unary("Call", request).await
    }

    /// `method` is one of `toolgate.v1.Gateway`.
    pub async fn unary<T: Message + Default>(&self, method: &str, request: impl Message) -> Result<T, Status> {
        let mut framed = vec![0];
        framed.put_u32(request.encoded_len() as u32);
        request.encode(&mut framed).unwrap();
        Ok(T::decode(self.send(method, framed).await?.slice(5..)).unwrap())
    }

    /// Sends `body` as it is, so the five bytes that frame a message are the caller's to write.
    pub async fn send(&self, method: &str, body: Vec<u8>) -> Result<Bytes, Status> {
        let request = http::Request::post(format!("http://{}/toolgate.v1.Gateway/{method}", self.addr));
        let request = request.header("content-type", "application/grpc").header("te", "trailers");
        let mut request = request.body(Full::from(body)).unwrap();
        request.headers_mut().extend(self.metadata.clone());
        let (head, body) = soon("a gRPC answer", self.sender.clone().send_request(request)).await.unwrap().into_parts();
        assert_eq!(head.status, 200);
        if let Some(status) = Status::from_header_map(&head.headers) {
            return Err(status);
        }
        let body = soon("gRPC trailers", body.collect()).await.unwrap();
        let status = body.trailers().and_then(Status::from_header_map).expect("a grpc-status");
        if status.code() == Code::Ok { Ok(body.to_bytes()) } else { Err(status) }
    }
}
