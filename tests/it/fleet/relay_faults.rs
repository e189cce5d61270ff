//! The relay when sockets move, notifications are lost and replicas die.

use tokio::join;

use super::relay::connected;
use super::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn calls_are_relayed_after_the_listening_connections_are_terminated() {
    let ([holder, caller], mut app) = connected().await;
    let mut db = database(&holder.site).await;
    let listening = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'";
    let mut terminated: Vec<i32> = Vec::new();
    // The second round shows that the replicas listen again.
    for _ in 0..2 {
        let mut pids: Vec<i32> = Vec::new();
        eventually("both replicas to listen", async || {
            pids = sqlx::query_scalar(listening).fetch_all(&mut db).await.unwrap();
            pids.retain(|pid| !terminated.contains(pid));
            pids.len() == 2
        })
        .await;
        for pid in &pids {
            sqlx::query("SELECT pg_terminate_backend($1)").bind(pid).execute(&mut db).await.unwrap();
        }
        terminated = pids;
        assert_serves(&caller, &mut app).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_newer_socket_on_another_replica_replaces_the_older() {
    let ([first, second], mut older) = connected().await;
    let (reply, mut newer) = join!(call_app(&second, "show", json!({})), async {
        older.frame().await;
        App::connect(&second, SESSION).await
    });
    reply.failure("app_unavailable", true);
    assert_eq!(older.closed().await.0, 4000);
    assert_serves(&first, &mut newer).await;
    assert_serves(&second, &mut newer).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_dropped_socket_ends_its_relayed_call() {
    let ([_holder, caller], mut app) = connected().await;
    let (reply, _) = join!(call_app(&caller, "show", json!({})), async move { app.frame().await });
    reply.failure("app_unavailable", true);
    call_app(&caller, "show", json!({})).await.failure("app_unavailable", false);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_call_after_the_holder_was_killed_is_not_sent_and_the_app_can_come_back() {
    let ([holder, caller], _app) = connected().await;
    holder.stop("KILL").await;
    call_app(&caller, "show", json!({})).await.failure("app_unavailable", false);
    let successor = caller.site.start().await;
    assert_serves(&caller, &mut App::connect(&successor, SESSION).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_call_in_the_hands_of_a_killed_holder_ends_before_its_timeout() {
    let ([holder, caller], mut app) = connected().await;
    let body = json!({"tool": "show", "session_id": SESSION, "timeout_ms": 15_000});
    let (reply, _) = join!(caller.post("/v1/calls", body), async {
        app.frame().await;
        holder.stop("KILL").await
    });
    reply.failure("app_unavailable", true);
}
