//! `egress.proxy`, with the faults that a real proxy shows only now and then. `tests/clients` has Squid.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::jobs::ended;
use crate::operating::hang_up;
use crate::support::{Origin, Protocol, Site, Wire, eventually, net, overlay, reply, tool_body};

const HOST: &str = "shop.example.test";
const TUNNEL: &str = "HTTP/1.1 200 Connection established\r\n\r\n";

struct Proxy {
    addr: SocketAddr,
    heads: Arc<Mutex<Vec<String>>>,
    /// Only `TUNNEL` opens one. With `None` it stays silent.
    answer: Arc<Mutex<Option<&'static str>>>,
    _accepting: AbortOnDropHandle<()>,
}

impl Proxy {
    async fn start() -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (addr, heads, answer) =
            (listener.local_addr().unwrap(), Arc::<Mutex<Vec<_>>>::default(), Arc::new(Mutex::new(Some(TUNNEL))));
        let (seen, script) = (heads.clone(), answer.clone());
        let accepting = tokio::spawn(async move {
            loop {
                let (mut wire, seen, answer) = (Wire(listener.accept().await.unwrap().0), seen.clone(), *script.lock());
                tokio::spawn(async move {
                    let head = wire.message().await;
                    seen.lock().push(head.clone());
                    let Some(answer) = answer else { return drop(wire.until_closed().await) };
                    wire.send(answer).await;
                    if answer == TUNNEL {
                        let target: SocketAddr = head.split(' ').nth(1).unwrap().parse().unwrap();
                        assert!(target.ip().is_loopback());
                        let _ =
                            tokio::io::copy_bidirectional(&mut wire.0, &mut TcpStream::connect(target).await.unwrap())
                                .await;
                    }
                });
            }
        });
        Proxy { addr, heads, answer, _accepting: AbortOnDropHandle::new(accepting) }
    }
}

/// Even loopback goes through the proxy.
async fn site_behind(proxy: SocketAddr) -> Site {
    let site = Site::new().await.set("egress.no_proxy", Vec::<String>::new()).set("log.level", "debug");
    site.dns.set(HOST, &["127.0.0.1"], 60);
    site.set("egress.proxy", format!("http://ann:canary%2F%40@localhost:{}", proxy.port()))
}

#[tokio::test]
async fn it_is_asked_for_the_judged_address_and_tls_still_goes_by_the_name() {
    let proxy = Proxy::start().await;
    let gateway = site_behind(proxy.addr).await.start().await;
    for protocol in Protocol::TLS {
        let origin = Origin::on(protocol).start().await;
        let tool = gateway.tool(&origin.url_at(HOST)).await;
        for _ in 0..2 {
            tool.call().await.outcome("ok");
        }
        let (address, heads) = (origin.addr, std::mem::take(&mut *proxy.heads.lock()));
        let head = format!(
            "CONNECT {address} HTTP/1.1\r\nHost: {address}\r\nProxy-Authorization: Basic YW5uOmNhbmFyeS9A\r\n\r\n"
        );
        assert_eq!(heads, [head]);
        let seen = origin.last_request();
        assert_eq!((seen.server_name.as_deref(), seen.header("proxy-authorization")), (Some(HOST), None));
    }
    for host in ["127.0.0.1", HOST] {
        let refused =
            gateway.post("/v1/tools", tool_body(&format!("https://{host}:{}/", proxy.addr.port()), json!({}))).await;
        assert!(refused.expect(422).text.contains("own_service"), "{host}");
    }
}

#[tokio::test]
async fn its_failures_read_as_its_own_and_do_not_count_against_the_tool() {
    let (proxy, closed) = (Proxy::start().await, net::closed_port());
    let site = site_behind(proxy.addr).await.set("breaker.failures", 1);
    let origin = Origin::on(Protocol::Http1).reply(|_| reply::json(200, json!({"access_token": "a"}))).await;
    let gateway = site.start().await;
    let auth =
        json!({"type": "oauth2_client_credentials", "token_url": origin.url(), "client_id": "a", "client_secret": "b"});
    let tools = [gateway.tool(&origin.url()).await, gateway.tool_with(&origin.url(), json!({"auth": auth})).await];
    let assert_fails = async |words: &str, reason: &str| {
        for tool in &tools {
            let timeout_ms = if reason == "late" { 1000 } else { 10_000 };
            let error = tool.call_with(json!({"timeout_ms": timeout_ms})).await.failure("unreachable", false);
            assert!(
                error.starts_with("The gateway's proxy") && error.contains(words) && error.contains("nothing was sent"),
                "{error}"
            );
        }
        assert!(gateway.metrics().await.sum("toolgate_proxy_failures_total", &[("reason", reason)]) >= 2.0);
    };
    for (answer, words, reason) in [
        (Some("HTTP/1.1 407 No\r\ncontent-length: 6\r\n\r\ncanary"), "credentials", "credentials"),
        (Some("HTTP/1.0 403 No\r\n\r\n"), "HTTP 403", "refused"),
        (Some("HTTP/1.1 503 Busy\r\n\r\n"), "HTTP 503", "failed"),
        (Some(""), "closed the connection", "broken"),
        (Some("SSH-2.0\r\n"), "as a proxy does", "broken"),
        (None, "in time", "late"),
    ] {
        *proxy.answer.lock() = answer;
        assert_fails(words, reason).await;
    }
    site.clone().set("egress.proxy", format!("http://ann:canary@{}", closed.local_addr().unwrap())).write_config();
    hang_up(&gateway, "ok").await;
    assert_fails("could not be reached", "unreachable").await;
    assert_eq!(origin.connections(), 0);

    let log = gateway.stop("TERM").await.stderr;
    assert!(!log.contains("canary") && !log.contains("YW5uO"), "{log}");
    let gateway = site.start().await;
    for tool in tools {
        assert_eq!(gateway.get(&tool.path()).await.json["recent_failures"], 0);
    }
}

#[tokio::test]
async fn a_call_that_waits_for_anothers_token_or_session_also_learns_that_it_is_the_proxy() {
    let (proxy, origin) = (Proxy::start().await, Origin::start().await);
    *proxy.answer.lock() = None;
    let gateway = site_behind(proxy.addr).await.start().await;
    let oauth = |kind| json!({"type": kind, "token_url": origin.url(), "client_id": "a", "client_secret": "b"});
    let as_user = overlay(oauth("oauth2_user"), json!({"authorize_url": origin.url()}));
    for (name, integration, tool) in [
        ("own", json!({"auth": oauth("oauth2_client_credentials")}), json!({})),
        ("user", json!({"auth": as_user}), json!({})),
        ("docs", json!({"protocol": "mcp"}), json!({"kind": "mcp", "url": null, "remote_name": "a"})),
    ] {
        gateway
            .post("/v1/integrations", overlay(json!({"name": name, "base_url": origin.url()}), integration))
            .await
            .expect(201);
        if name == "user" {
            let tokens = json!({"access_token": "a", "refresh_token": "r", "expires_in": 0});
            gateway.put("/v1/integrations/user/grants/ann", tokens).await.expect(200);
        }
        let (tool, asked) =
            (gateway.tool_with("/", overlay(json!({"integration": name}), tool)).await, proxy.heads.lock().len());
        let first = tool.clone();
        let _first =
            AbortOnDropHandle::new(tokio::spawn(async move { first.call_with(json!({"end_user_id": "ann"})).await }));
        eventually("the first call to reach the proxy", async || proxy.heads.lock().len() > asked).await;
        let error =
            tool.call_with(json!({"end_user_id": "ann", "timeout_ms": 500})).await.failure("unreachable", false);
        assert!(error.starts_with("The gateway's proxy"), "{name}: {error}");
    }
}

#[tokio::test]
async fn an_endpoint_that_the_proxy_says_is_down_is_the_tools_failure() {
    let (proxy, origin) = (Proxy::start().await, Origin::start().await);
    *proxy.answer.lock() = Some("HTTP/1.1 502 No\r\nproxy-status: gw; error=connection_refused\r\n\r\n");
    let gateway = site_behind(proxy.addr).await.set("breaker.failures", 1).start().await;
    let tool = gateway.tool(&origin.url()).await;
    assert!(tool.call().await.failure("unreachable", false).starts_with("The tool's endpoint"));
    tool.call().await.outcome("circuit_open");
}

#[tokio::test]
async fn allowed_ranges_are_dialled_directly_until_a_reload_says_otherwise() {
    let (proxy, origin) = (Proxy::start().await, Origin::start().await);
    let site = Site::new().await.set("egress.proxy", format!("http://{}", proxy.addr));
    let gateway = site.start().await;
    let tool = gateway.tool(&origin.url()).await;
    for (no_proxy, tunnels) in [(None, 0), (Some("192.0.2.0/24"), 1), (Some("127.0.0.1"), 1)] {
        if let Some(range) = no_proxy {
            site.clone().set("egress.no_proxy", vec![range]).write_config();
            hang_up(&gateway, "ok").await;
        }
        tool.call().await.outcome("ok");
        assert_eq!(proxy.heads.lock().len(), tunnels);
    }
    tool.call_with(json!({"call_id": "j", "background": true})).await.expect(202);
    ended(&gateway, "j", "done", "ok").await;
    assert!(matches!(&proxy.heads.lock()[..], [head] if !head.contains("Authorization")));
}

#[tokio::test]
async fn a_bad_url_is_refused_without_its_password() {
    for url in [
        "ann:canary@proxy:3128",
        "https://ann:canary@127.0.0.1",
        "http://ann:canary/x@127.0.0.1",
        "http://ann:1#canary@127.0.0.1",
    ] {
        for site in [Site::new().await.set("egress.proxy", url), Site::new().await.env("TOOLGATE__EGRESS__PROXY", url)]
        {
            let exit = site.run(&["serve"]).await;
            assert!(
                exit.complaint().contains("egress.proxy: must be like") && !exit.stderr.contains("canary"),
                "{exit:?}"
            );
        }
    }
}
