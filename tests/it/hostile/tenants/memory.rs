//! What a tenant can make the gateway hold.

use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;

use super::*;
use crate::support::grpc::proto;
use crate::support::{App, Grpc, Wire};

const MESSAGE_BYTES: usize = (2 << 20) - 100;

/// Each takes about half a mebibyte when compiled.
fn letter_patterns(count: usize) -> Value {
    json!({"anyOf": Vec::from_iter((0..count).map(|number| json!({"pattern": format!(r"\p{{L}}{{10}}{number}")})))})
}

/// A text frame under a mask of zeros, which leaves its payload as it is.
fn large_frame(is_final: bool) -> Vec<u8> {
    let answer = r#"{"type":"tool_result","call_id":"none"}"#;
    let head = [&[u8::from(is_final) << 7 | 1, 0xff][..], &(MESSAGE_BYTES as u64).to_be_bytes(), &[0; 4]].concat();
    [&head, answer.as_bytes(), &vec![b' '; MESSAGE_BYTES - answer.len()]].concat()
}

#[tokio::test]
async fn compiled_schemas_are_dropped_past_the_limit_and_compiled_again_when_needed() {
    const LIMIT: usize = 3 << 20;
    let (capped, a, origin) = start(site().await.set("limits.org_schema_bytes", LIMIT as i64)).await;
    let save_and_call = async {
        let mut tools = Vec::new();
        for _ in 0..8 {
            tools.push(a.tool_with(&origin.url(), taking(letter_patterns(2))).await);
        }
        assert!(capped.gauge("toolgate_schema_bytes").await > LIMIT / 3);
        for tool in &tools {
            tool.call_raw(r#"{"x":"1"}"#).await.failure("invalid_arguments", false);
            tool.call_raw(r#"{"x":"éééééééééé1"}"#).await.outcome("ok");
            assert!(capped.gauge("toolgate_schema_bytes").await < LIMIT + (1 << 20));
        }
    };
    let before = compiled(&capped).await;
    capped.withstands(save_and_call).await;
    assert!(compiled(&capped).await > before + 8.0);
}

#[tokio::test]
async fn a_schema_that_compiles_to_31_mib_is_refused_and_28_stored_ones_do_not_stop_the_start() {
    let (capped, a, origin) = start(site().await).await;
    assert!(capped.withstands(refused_schema(&a, letter_patterns(64))).await.contains("at most 8388608 bytes"));

    let tools = join_all((0..28).map(|_| placeholder_tool(&a, &origin))).await;
    let (capped, a) = restart_with_stored(capped, &a, letter_patterns(64)).await;
    assert_eq!(a.get("/v1/tools").await.expect(200).json["data"].as_array().unwrap().len(), 28);
    assert_eq!(capped.gauge("toolgate_schema_bytes").await, 0);
    a.patch(&tools[0].path(), json!({"description": "Changed."})).await.expect(200);
    capped.withstands(tools[0].via(&a).call_raw(r#"{"x":"éééééééééé1"}"#)).await.outcome("ok");
}

#[tokio::test]
async fn unfinished_messages_are_counted_and_the_sockets_past_the_limit_are_closed() {
    let ((capped, a, _), frame) = (start(site().await).await, large_frame(false));
    let hold_sockets = async {
        let mut held = Vec::new();
        for session in 0..200 {
            let mut app = App::connect(&a, &session.to_string()).await;
            let _ = app.socket.get_mut().write_all(&frame).await;
            // Messages may take three quarters of the limit.
            if held.len() < ORG_BUFFERED_BYTES / 4 * 3 / MESSAGE_BYTES {
                app.assert_quiet().await;
                held.push(app);
            } else {
                let (code, reason) = app.closed().await;
                assert!(code == 1013 && reason.contains("org_buffered_bytes"), "{code} {reason}");
            }
        }
        assert!(
            (held.len() * MESSAGE_BYTES..=ORG_BUFFERED_BYTES).contains(&capped.gauge("toolgate_buffered_bytes").await)
        );
    };
    capped.withstands(hold_sockets).await;
}

#[tokio::test]
async fn an_idle_socket_keeps_no_buffer() {
    let ((capped, a, _), frame) = (start(site().await.set("app.ping_every_secs", 600)).await, large_frame(true));
    let send_one = async |session: usize| {
        let mut app = App::connect(&a, &session.to_string()).await;
        app.socket.get_mut().write_all(&frame).await.unwrap();
        app.assert_quiet().await;
        app
    };
    let idle = capped.withstands(futures_util::stream::iter(0..160).then(send_one).collect::<Vec<_>>()).await;
    assert_eq!(capped.gauge("toolgate_app_sockets").await, idle.len());
}

#[tokio::test]
async fn lists_that_nobody_reads_are_counted_and_then_refused() {
    let (capped, a, origin) = start(site().await).await;
    for _ in 0..100 {
        a.tool_with(&origin.url(), taking(json!({"description": "x".repeat(65_000)}))).await;
    }
    let request = a.raw_get("/v1/tools");
    let leave_unread = async {
        let (mut wires, mut statuses) = (Vec::new(), Vec::new());
        for _ in 0..120 {
            let (mut wire, mut start) = (Wire::connect(capped.addr).await, [0; 12]);
            wire.send(&request).await;
            wire.0.peek(&mut start).await.unwrap();
            statuses.push(String::from_utf8_lossy(&start[9..]).into_owned());
            wires.push(wire);
        }
        assert!(statuses[0] == "200" && statuses[10..].iter().all(|status| status == "429"), "{statuses:?}");
        assert_limited(&a.get("/v1/tools").await, "org_buffered_bytes");
        // The list that crosses the limit is still let in.
        let held = capped.gauge("toolgate_buffered_bytes").await;
        assert!((ORG_BUFFERED_BYTES..ORG_BUFFERED_BYTES + (8 << 20)).contains(&held), "{held}");
        capped.get("/v1/tools").await.expect(200);
    };
    capped.withstands(leave_unread).await;
    a.get("/v1/tools").await.expect(200);
}

#[tokio::test]
async fn grpc_bodies_stay_counted_while_they_wait_to_be_parsed() {
    let (capped, a, origin) = start(site().await).await;
    let (tool, key) = (a.tool_with(&origin.url(), taking(json!({}))).await, format!("Bearer {}", a.key().unwrap()));
    let arguments_json = format!(r#"{{"x":[{}0]}}"#, "0,".repeat(100_000)) + &" ".repeat(800_000);
    let request = proto::CallRequest { tool: tool.name, arguments_json, ..Default::default() };
    let call = async |number: u64| {
        // Bodies that come one after another are refused only if the earlier ones still count.
        tokio::time::sleep(std::time::Duration::from_millis(number * 10)).await;
        Grpc::connect(capped.addr).await.with("authorization", &key).call(request.clone()).await
    };
    let replies = capped.withstands(join_all((0..200).map(call))).await;
    let refused: Vec<_> = replies.iter().filter_map(|reply| reply.as_ref().err()).collect();
    assert!(refused.iter().all(|status| status.message().contains("org_buffered_bytes")), "{refused:?}");
    assert!((1..replies.len()).contains(&refused.len()));
}

#[tokio::test]
async fn agents_are_limited_and_more_that_were_stored_still_load_list_and_go_with_their_organisation() {
    const STORED: usize = 10_000;
    let (capped, a, origin) = start(site().await.set("limits.org_agents", 2)).await;
    let tools = join_all((0..20).map(async |_| a.tool(&origin.url()).await.id)).await;
    let assign = async |api: &Api, agent: &str, count: usize| {
        api.put(&format!("/v1/agents/{agent}/tools"), json!({"tool_ids": tools[..count]})).await
    };
    for (agent, count) in [("first", 20), ("second", 1), ("second", 2), ("empty", 0), ("second", 0), ("third", 1)] {
        assign(&a, agent, count).await.expect(200);
    }
    assert!(
        assign(&a, "fourth", 1).await.refusal(409, "conflict")["message"].as_str().unwrap().contains("org_agents is 2")
    );

    let more = format!(
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {STORED})
         INSERT INTO agent_tools SELECT org_id, 'stored' || n, tool_id, position FROM numbers, agent_tools
         WHERE agent_id = 'first'"
    );
    capped.site.execute(&more).await;
    let capped = capped.restart().await;
    let a = capped.with_key(a.key());
    let listed = a.get("/v1/agents/stored77/tools").await.expect(200).json["data"][19].take();
    let shown = listed["agent_ids"].as_array().unwrap();
    assert!(shown.len() == 100 && shown.contains(&json!("stored77")));
    assert_eq!(listed["agent_ids_omitted"], STORED + 1 - 100);
    assign(&a, "stored77", 3).await.expect(200);
    assign(&a, "fourth", 1).await.expect(409);

    let durable = capped.tool_with(&origin.url(), json!({"delivery": "at_most_once", "timeout_ms": PATIENT_MS})).await;
    let deleting = tokio::spawn({
        let admin = Api::clone(&capped);
        async move { admin.delete("/v1/orgs/a").await.expect(204) }
    });
    while !deleting.is_finished() {
        durable.call().await.outcome("ok");
    }
    deleting.await.unwrap();
    assert_eq!(capped.site.select("SELECT CAST(COUNT(*) AS TEXT) FROM agent_tools").await, "0");
}

#[tokio::test]
async fn what_a_control_body_is_decoded_to_is_counted() {
    let (capped, a, origin) = start(site().await).await;
    let (path, body) = (a.tool(&origin.url()).await.path(), json!({"result_fields": vec!["a"; 250_000]}));
    // Twelve bodies fit in the limit, but what they are decoded to is ten times their size.
    let replies = capped.withstands(join_all((0..12).map(|_| a.patch(&path, body.clone())))).await;
    let (limited, invalid): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 429);
    assert!(!limited.is_empty() && invalid.iter().all(|reply| reply.status == 422), "{replies:?}");
    limited.iter().for_each(|reply| assert_limited(reply, "org_buffered_bytes"));
    a.patch(&path, body).await.refusal(422, "validation");
}

/// The search found it: each comparison of this megabyte made a copy of 70 MiB.
#[tokio::test]
async fn many_small_objects_are_compared_without_being_copied() {
    let (capped, a, origin) = start(site().await).await;
    let nest = |number| (0..25).fold(json!(number), |inner, _| json!({"": inner}));
    let arguments = json!({"arguments": {"x": Vec::from_iter((0..7500).map(nest))}});
    let not_listed = json!({"not": {"enum": Vec::from_iter((0..37).map(|n| [n]))}});
    for keyword in [not_listed, json!({"uniqueItems": true})] {
        let tool = a.tool_with(&origin.url(), taking(json!({"allOf": vec![keyword; 5]}))).await;
        for reply in capped.withstands(join_all((0..2).map(|_| tool.call_with(arguments.clone())))).await {
            reply.outcome("ok");
        }
    }
}
