//! TLS on the API's port.

use std::sync::Arc;

use http::Version;
use http_body_util::Empty;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::*;
use crate::support::grpc::proto::CallRequest;
use crate::support::{ADMIN_KEY, Ca, Grpc, Wire, soon};

const HOST: &str = "gateway.example.test";

/// Writes a new certificate and key under the same two names.
fn certified_by(ca: &Ca, site: &Site) -> Site {
    let identity = ca.issue(&[HOST]);
    let write = |name, tag, der: &[u8]| site.write(name, pem::encode(&pem::Pem::new(tag, der)));
    site.clone()
        .set("server.tls_cert", write("cert.pem", "CERTIFICATE", &identity.certificate))
        .set("server.tls_key", write("key.pem", "PRIVATE KEY", identity.key.secret_der()))
}

async fn connect(gateway: &Gateway, ca: &Ca, alpn: &[&str]) -> std::io::Result<TlsStream<TcpStream>> {
    let config = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap();
    let mut config = config.with_root_certificates(ca.roots()).with_no_client_auth();
    config.alpn_protocols = alpn.iter().map(|name| name.as_bytes().into()).collect();
    let tcp = TcpStream::connect(gateway.addr).await?;
    soon("a handshake", TlsConnector::from(Arc::new(config)).connect(HOST.try_into().unwrap(), tcp)).await
}

/// Lists the tools in the version that the handshake agreed on, and returns that.
async fn list_tools(stream: TlsStream<TcpStream>) -> Version {
    let request = http::Request::get(format!("https://{HOST}/v1/tools")).header("host", HOST);
    let request = request.header("authorization", format!("Bearer {ADMIN_KEY}"));
    let request = request.body(Empty::<bytes::Bytes>::new()).unwrap();
    let response = if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
        let (mut sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        soon("an answer", sender.send_request(request)).await.unwrap()
    } else {
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        soon("an answer", sender.send_request(request)).await.unwrap()
    };
    assert_eq!(response.status(), 200);
    response.version()
}

#[tokio::test]
async fn the_port_speaks_http1_http2_and_grpc_and_nothing_in_the_clear() {
    let ca = Ca::trusted();
    let gateway = certified_by(ca, &Site::new().await).start().await;
    assert!(gateway.request(Method::GET, "/v1/tools").send().await.is_err());
    gateway.ops.get("/readyz").await.expect(200);

    for (alpn, version) in
        [(&[][..], Version::HTTP_11), (&["http/1.1"], Version::HTTP_11), (&["h2", "http/1.1"], Version::HTTP_2)]
    {
        assert_eq!(list_tools(connect(&gateway, ca, alpn).await.unwrap()).await, version);
    }
    let grpc = Grpc::over(connect(&gateway, ca, &["h2"]).await.unwrap(), gateway.addr).await;
    let response = grpc.call(CallRequest { tool: "nothing".into(), ..Default::default() }).await.unwrap();
    assert_eq!(response.outcome, "unknown_tool");
}

#[tokio::test]
async fn an_unfinished_handshake_holds_up_neither_others_nor_the_exit() {
    let ca = Ca::trusted();
    let gateway = certified_by(ca, &Site::new().await).set("server.header_timeout_secs", 300).start().await;
    let _silent = Wire::connect(gateway.addr).await;
    list_tools(connect(&gateway, ca, &[]).await.unwrap()).await;
    assert_eq!(gateway.stop("TERM").await.code, Some(0));
}

#[tokio::test]
async fn a_bad_certificate_or_key_is_one_line_that_names_the_setting() {
    let site = certified_by(Ca::trusted(), &Site::new().await);
    site.write("other.pem", Ca::trusted().issue_client().1);
    site.write("garbled.pem", pem::encode(&pem::Pem::new("CERTIFICATE", "not DER")));
    for (setting, file, named, words) in [
        ("server.tls_cert", "", "server.tls_key", "needs server.tls_cert"),
        ("server.tls_key", "", "server.tls_cert", "needs server.tls_key"),
        ("server.tls_cert", "missing.pem", "server.tls_cert", "missing.pem"),
        ("server.tls_cert", "key.pem", "server.tls_cert", "no PEM certificate"),
        ("server.tls_cert", "garbled.pem", "server.tls_cert", "garbled.pem"),
        ("server.tls_key", "cert.pem", "server.tls_key", "no PEM private key"),
        ("server.tls_key", "other.pem", "server.tls_key", "not the first certificate's key"),
    ] {
        for command in ["serve", "check-config"] {
            let exit = site.clone().set(setting, file).run(&[command]).await;
            assert_complaint(&exit, 2, named);
            assert_complaint(&exit, 2, words);
        }
    }
}

#[tokio::test]
async fn sighup_renews_the_certificate_and_keeps_open_connections() {
    let (old, new) = (Ca::new("Old CA"), Ca::new("New CA"));
    let gateway = certified_by(&old, &Site::new().await).start().await;
    let open = connect(&gateway, &old, &["h2"]).await.unwrap();

    certified_by(&new, &gateway.site);
    hang_up(&gateway, "ok").await;
    list_tools(open).await;
    list_tools(connect(&gateway, &new, &["h2"]).await.unwrap()).await;
    assert!(connect(&gateway, &old, &["h2"]).await.is_err());
}

#[tokio::test]
async fn sighup_neither_turns_tls_off_nor_takes_half_a_renewal() {
    let ca = Ca::trusted();
    let gateway = certified_by(ca, &Site::new().await).start().await;
    gateway.site.write("key.pem", ca.issue_client().1);
    hang_up(&gateway, "failed").await;
    gateway.site.clone().set("server.tls_cert", "").set("server.tls_key", "").write_config();
    hang_up(&gateway, "failed").await;
    list_tools(connect(&gateway, ca, &[]).await.unwrap()).await;
}
