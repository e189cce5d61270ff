//! Who may open a socket, and which sockets the gateway closes.

use std::time::Duration;

use futures_util::SinkExt;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::join;
use tokio_tungstenite::tungstenite::Message;

use super::{app_tool, assert_serves, call, new_key, text};
use crate::support::{ADMIN_KEY, App, Gateway, Site, eventually};

async fn wait_for_sockets(gateway: &Gateway, count: f64) {
    eventually("the count of sockets", async || gateway.metrics().await.sum("toolgate_app_sockets", &[]) == count)
        .await;
}

#[tokio::test]
async fn a_token_opens_its_socket_even_after_a_restart_and_nothing_else() {
    let gateway = Gateway::start().await;
    app_tool(&gateway, "show", json!({})).await;
    let path = "/v1/sessions/a%2Fb/app-token";
    let granted = gateway.post_raw(path, "").await.expect(201).json;
    let token = text(&granted["token"]);
    assert!(text(&granted["expires_at"]).parse::<jiff::Timestamp>().unwrap() > jiff::Timestamp::now());

    let writer = new_key(&gateway, "default", &["agent:write"]).await;
    gateway.with_key(Some(&writer)).post_raw(path, "").await.refusal(403, "forbidden");
    gateway.with_key(Some(&token)).post_raw(path, "").await.refusal(401, "unauthorized");
    gateway.post_raw("/v1/sessions/a%20b/app-token", "").await.refusal(422, "validation");
    gateway.get(&format!("/v1/app?token={token}")).await.refusal(422, "validation");
    for bad in ["", "tga_", "tga_%FF", ADMIN_KEY, &token[..token.len() - 4]] {
        assert_eq!(App::open(&gateway, bad).await.err(), Some(401), "{bad}");
    }
    let assert_opens = async |gateway: &Gateway| {
        assert_serves(gateway, &mut App::open(gateway, &token).await.unwrap(), "a/b").await;
        assert!(!gateway.process.stderr().contains(&token));
    };
    assert_opens(&gateway).await;
    assert_opens(&gateway.restart().await).await;
}

#[tokio::test]
async fn a_token_expires_but_an_open_socket_stays() {
    let gateway = Site::new().await.set("app.token_ttl_minutes", 0.05).start().await;
    app_tool(&gateway, "show", json!({})).await;
    let token = App::token(&gateway, "s1").await;
    let mut app = App::open(&gateway, &token).await.unwrap();
    eventually("the token to expire", async || gateway.get(&format!("/v1/app?token={token}")).await.status == 401)
        .await;
    assert_serves(&gateway, &mut app, "s1").await;
}

#[tokio::test]
async fn a_token_is_no_better_than_its_organisation() {
    let gateway = Gateway::start().await;
    let token = App::token(&gateway.new_org("acme").await, "s1").await;
    gateway.patch("/v1/orgs/acme", json!({"suspended": true})).await.expect(200);
    assert_eq!(App::open(&gateway, &token).await.err(), Some(403));
    gateway.delete("/v1/orgs/acme").await.expect(204);
    assert_eq!(App::open(&gateway, &token).await.err(), Some(401));
    gateway.new_org("acme").await;
    assert_eq!(App::open(&gateway, &token).await.err(), Some(401));
}

#[tokio::test]
async fn sockets_are_limited_for_each_organisation() {
    let gateway = Site::new().await.set("app.org_sockets", 1).start().await;
    let first = App::connect(&gateway, "s1").await;
    let token = App::token(&gateway, "s2").await;
    assert_eq!(App::open(&gateway, &token).await.err(), Some(429));
    let _other = App::connect(&gateway.new_org("acme").await, "s2").await;
    wait_for_sockets(&gateway, 2.0).await;
    drop(first);
    eventually("a free place", async || App::open(&gateway, &token).await.is_ok()).await;
}

#[tokio::test]
async fn a_bad_frame_closes_that_socket_alone() {
    let gateway = Site::new().await.set("limits.response_max_bytes", 65_536).start().await;
    app_tool(&gateway, "show", json!({})).await;
    let mut bystander = App::connect(&gateway, "good").await;
    let answer = |result: String| json!({"type": "tool_result", "call_id": "nobody", "result": result}).to_string();
    let cases: [(Vec<Message>, u16, &str); 8] = [
        (vec![Message::binary(answer(String::new()))], 1003, "text"),
        (vec!["{\"type\":".into()], 1007, "JSON"),
        (vec![r#"{"type":"hello","call_id":"c"}"#.into()], 1008, "type"),
        (vec![r#"{"type":"tool_result"}"#.into()], 1008, "call_id"),
        (vec![json!({"type": "tool_result", "call_id": "c", "é".repeat(200): 1}).to_string().into()], 1008, "é"),
        (vec![answer("x".repeat(65_536)).into()], 1009, "65536"),
        (vec![answer(String::new()).into(); 1000], 1008, "frames a second"),
        (vec![Message::Pong("".into()); 1000], 1008, "frames a second"),
    ];
    for (messages, code, reason) in cases {
        let mut app = App::connect(&gateway, "bad").await;
        let (waiting, closed) = join!(call(&gateway, "show", "bad"), async {
            app.frame().await;
            for message in messages {
                app.socket.feed(message).await.unwrap();
            }
            app.socket.flush().await.unwrap();
            app.closed().await
        });
        assert!(closed.0 == code && closed.1.contains(reason), "expected {code} with {reason}, got {closed:?}");
        waiting.failure("app_unavailable", true);
        assert_serves(&gateway, &mut bystander, "good").await;
    }
}

/// A short frame as a client writes it, from its first byte and its payload.
fn masked(first: u8, payload: &[u8]) -> Vec<u8> {
    let mask = [1, 2, 3, 4];
    let masked = payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask);
    [first, 0x80 | payload.len() as u8].into_iter().chain(mask).chain(masked).collect()
}

#[tokio::test]
async fn a_message_may_come_in_fragments_that_split_a_character_around_a_ping() {
    let gateway = Gateway::start().await;
    app_tool(&gateway, "show", json!({})).await;
    let mut app = App::connect(&gateway, "s1").await;
    let (reply, ()) = join!(call(&gateway, "show", "s1"), async {
        let answer = json!({"type": "tool_result", "call_id": app.frame().await["call_id"], "result": "é"}).to_string();
        let (start, end) = answer.as_bytes().split_at(answer.find('é').unwrap() + 1);
        let frames = [masked(0x01, start), masked(0x89, b"hi"), masked(0x00, b""), masked(0x80, end)];
        app.socket.get_mut().write_all(&frames.concat()).await.unwrap();
        assert_eq!(app.message().await, Message::Pong("hi".into()));
    });
    assert_eq!(reply.outcome("ok")["result"], "é");
}

#[tokio::test]
async fn a_close_is_echoed_and_broken_framing_closes_the_socket() {
    let gateway = Gateway::start().await;
    let long_ping = [&[0x89, 0xfe, 0, 126, 0, 0, 0, 0][..], &[0; 126]].concat();
    for (what, bytes, code) in [
        ("a close", masked(0x88, &4321_u16.to_be_bytes()), 4321),
        ("a close with a reserved code", masked(0x88, &1005_u16.to_be_bytes()), 1008),
        ("no mask", b"\x81\x02{}".to_vec(), 1008),
        ("a reserved bit", masked(0xc1, b"{}"), 1008),
        ("a reserved opcode", masked(0x83, b""), 1008),
        ("a continuation of nothing", masked(0x80, b"{}"), 1008),
        ("a message inside another", [masked(0x01, b"{"), masked(0x81, b"{}")].concat(), 1008),
        ("a ping in fragments", masked(0x09, b""), 1008),
        ("endless empty fragments", [masked(0x01, b""), masked(0x00, b"").repeat(1000)].concat(), 1008),
        ("a long ping", long_ping, 1008),
        ("bytes that are not UTF-8", masked(0x81, b"\"\xff\""), 1007),
        ("the greatest length", [&[0x81][..], &[0xff; 13]].concat(), 1009),
    ] {
        let mut app = App::connect(&gateway, "s1").await;
        app.socket.get_mut().write_all(&bytes).await.unwrap();
        assert_eq!(app.closed().await.0, code, "{what}");
    }
}

#[tokio::test]
async fn pings_keep_a_live_app_and_find_a_silent_one() {
    let gateway = Site::new().await.set("app.ping_every_secs", 2).start().await;
    app_tool(&gateway, "show", json!({})).await;
    let mut live = App::connect(&gateway, "live").await;
    let _silent = App::connect(&gateway, "silent").await;
    let (waiting, ()) = join!(call(&gateway, "show", "silent"), async {
        for _ in 0..3 {
            assert!(live.message().await.is_ping());
        }
    });
    waiting.failure("app_unavailable", true);
    assert_serves(&gateway, &mut live, "live").await;
    wait_for_sockets(&gateway, 1.0).await;
}

#[tokio::test]
async fn an_app_that_talks_but_never_reads_is_closed() {
    let gateway = Site::new().await.set("app.ping_every_secs", 2).start().await;
    app_tool(&gateway, "show", json!({})).await;
    app_tool(&gateway, "paint", json!({"action_only": true})).await;
    let mut slow = App::connect(&gateway, "slow").await;
    tokio::spawn(async move {
        while slow.socket.send(Message::Pong("".into())).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    });
    let mut bystander = App::connect(&gateway, "good").await;
    let body = json!({"tool": "paint", "session_id": "slow", "arguments": {"x": "x".repeat(900_000)}}).to_string();
    let fill_its_buffers = async {
        for _ in 0..100 {
            let reply = gateway.post_raw("/v1/calls", body.clone()).await;
            if reply.json["ok"] != true {
                reply.failure("app_unavailable", true);
                return call(&gateway, "show", "good").await;
            }
        }
        panic!("90 MB were taken for an app that reads nothing");
    };
    join!(fill_its_buffers, bystander.echo()).0.outcome("ok");
    wait_for_sockets(&gateway, 1.0).await;
}
