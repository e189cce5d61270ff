//! An app's socket is on one replica, and its calls land on the other.

use futures_util::future::join_all;
use sqlx::postgres::PgListener;
use tokio::join;

use super::*;
use crate::support::soon;

/// The first replica holds the socket.
pub async fn connected() -> ([Gateway; 2], App) {
    let replicas = pair(&site().await).await;
    shared_app_tool(&replicas, "show", json!({"delivery": "idempotent"})).await;
    let app = App::connect(&replicas[0], SESSION).await;
    (replicas, app)
}

async fn answered_with(api: &Api, tool: &str, app: &mut App, member: &str) -> Reply {
    let answer = async {
        let id = &app.frame().await["call_id"];
        app.send(format!(r#"{{"type":"tool_result","call_id":{id},{member}}}"#)).await;
    };
    join!(call_app(api, tool, json!({})), answer).0
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn results_and_errors_come_back_as_they_do_without_the_relay() {
    let (replicas, mut app) = connected().await;
    shared_app_tool(&replicas, "shaped", json!({"result_fields": ["id"], "result_max_bytes": 1024})).await;
    let ([holder, caller], long) = (&replicas, format!(r#""result":{{"id":"{}"}}"#, "é".repeat(2000)));
    for (tool, member, outcome, part) in [
        ("show", r#""result":[0.10,98765432109876543210987654321]"#, "ok", "[0.10,98765432109876543210987654321]"),
        ("show", r#""result":null"#, "ok", r#""result":null"#),
        ("show", r#""error":"no camera""#, "app_error", "no camera"),
        ("shaped", r#""result":{"id":7,"noise":8}"#, "ok", r#"{"id":7}"#),
        ("shaped", &long, "ok", r#""truncated":true"#),
    ] {
        let direct = answered_with(holder, tool, &mut app, member).await.outcome(outcome);
        let relayed = answered_with(caller, tool, &mut app, member).await;
        assert!(relayed.text.contains(part), "{}", relayed.text);
        for field in ["outcome", "result", "error", "truncated", "maybe_delivered"] {
            assert_eq!(relayed.json[field], direct[field], "{field} of {member}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn action_only_waits_for_no_answer() {
    let (replicas, mut app) = connected().await;
    shared_app_tool(&replicas, "beep", json!({"action_only": true})).await;
    assert_eq!(call_app(&replicas[1], "beep", json!({})).await.outcome("ok")["result"], Value::Null);
    assert_eq!(app.frame().await["action_only"], true);
    app.assert_quiet().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_timeout_and_a_cancel_reach_the_app() {
    let ([_holder, caller], mut app) = connected().await;
    for (id, timeout_ms) in [("timeout", 2500), ("cancelled", 30_000)] {
        let body = json!({"tool": "show", "session_id": SESSION, "call_id": id, "timeout_ms": timeout_ms});
        let (reply, ()) = join!(caller.post("/v1/calls", body), async {
            assert_eq!(app.frame().await["call_id"], id);
            if id == "cancelled" {
                caller.post_raw(&format!("/v1/calls/{id}/cancel?session_id={SESSION}"), "").await.expect(202);
            }
            assert_eq!(app.frame().await, json!({"type": "tool_cancel", "call_id": id}));
        });
        reply.failure(id, true);
    }
    assert_serves(&caller, &mut app).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn under_load_many_answers_in_any_order_reach_their_own_calls() {
    const CALLS: usize = 40;
    let (replicas, mut app) = connected().await;
    let load = Load::of_calls(&replicas).await;
    let (replies, ()) = join!(
        join_all((0..CALLS).map(|n| call_app(&replicas[1], "show", json!({"n": n})))),
        app.answer_in_reverse(CALLS)
    );
    for (n, reply) in replies.iter().enumerate() {
        assert_eq!(reply.outcome("ok")["result"], n);
    }
    load.finish().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn rows_are_sealed_and_notifications_carry_only_their_ids() {
    let ([holder, caller], mut app) = connected().await;
    // A replica's name is its channel, and shows once it holds a socket.
    let _other = App::connect(&caller, "another").await;
    let mut db = database(&holder.site).await;
    let channels: Vec<String> = sqlx::query_scalar("SELECT replica FROM app_sockets").fetch_all(&mut db).await.unwrap();
    let mut listener = PgListener::connect(holder.site.store_url()).await.unwrap();
    listener.listen_all(channels.iter().map(String::as_str)).await.unwrap();
    let keep_copies = "CREATE TABLE copies (LIKE relay);
        CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO copies SELECT NEW.*; RETURN NEW; END';
        CREATE TRIGGER keep AFTER INSERT ON relay FOR EACH ROW EXECUTE FUNCTION keep()";
    sqlx::raw_sql(keep_copies).execute(&mut db).await.unwrap();

    assert_serves(&caller, &mut app).await;
    let ids: Vec<String> = sqlx::query_scalar("SELECT id FROM copies").fetch_all(&mut db).await.unwrap();
    assert_eq!(ids.len(), 2, "the call and its result");
    for id in &ids {
        assert_eq!(soon("a notification", listener.recv()).await.unwrap().payload(), id);
        assert!(holder.site.store_reveals(id).await, "the search finds what is there");
    }
    assert!(!holder.site.store_reveals("canary").await);
}
