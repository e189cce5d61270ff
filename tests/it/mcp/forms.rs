//! The door reads a usual call by itself, and has rmcp judge any other. The two must agree.

use super::*;
use crate::support::{Protocol, reply};

const REVISION: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

#[tokio::test]
async fn a_call_gets_the_same_response_on_either_path() {
    let gateway = Gateway::start().await;
    let origin = Origin::on(Protocol::Http1).reply(|_| reply::json(200, json!({"note": "a \"b\""}))).await;
    let tool = offer(&gateway, &origin.url(), json!({})).await;
    let asking = offer(&gateway, &origin.url(), json!({"ask_first": true})).await;
    let header_sets: [&[(&str, &str)]; 11] = [
        &[],
        &[("mcp-protocol-version", "2025-11-25")],
        &[("mcp-protocol-version", "2025-11-25"), ("mcp-protocol-version", "2025-11-25")],
        &[("mcp-protocol-version", "2025-11-25"), ("mcp-session-id", "a"), ("mcp-session-id", "b")],
        &[("mcp-protocol-version", "2024-01-01")],
        &[("mcp-protocol-version", "2027-01-01"), ("mcp-method", "tools/call"), ("mcp-name", "NAME")],
        &[("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/call"), ("mcp-name", "NAME")],
        &[("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/call"), ("mcp-name", "other")],
        &[("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/list"), ("mcp-name", "NAME")],
        &[("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/call")],
        &[("accept", "text/html")],
    ];
    let metas = [
        json!({}),
        json!(7),
        json!({"toolgate/misspelt": 1}),
        json!({REVISION: "2026-07-28"}),
        json!({REVISION: "2026-07-28", CAPABILITIES: {}}),
        json!({REVISION: "2026-07-28", CAPABILITIES: {"elicitation": {}}}),
        json!({REVISION: "2026-07-28", CAPABILITIES: {"elicitation": {"url": {}}}}),
        json!({REVISION: "2026-07-28", CAPABILITIES: {"elicitation": true}}),
        json!({REVISION: "2025-11-25", CAPABILITIES: {}}),
    ];
    let mut statuses = std::collections::BTreeSet::new();
    for (headers, name) in header_sets.iter().flat_map(|headers| [(headers, &tool.name), (headers, &asking.name)]) {
        let add = |client: Client, (key, value): &(&'static str, &str)| client.with(key, value.replace("NAME", name));
        let client = headers.iter().fold(Client::new(&gateway), add);
        for (meta, id) in metas.iter().flat_map(|meta| [json!(-7), json!("a\n"), json!(1.5)].map(|id| (meta, id))) {
            let params = json!({"name": name, "arguments": {"n": 1}, "_meta": meta});
            let mut message = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
            let usual = comparable(client.send(&message).await);
            // A member that means nothing sends the message to rmcp.
            message["params"]["unusual"] = json!(true);
            assert_eq!(usual, comparable(client.send(&message).await), "{headers:?} {message}");
            statuses.insert(usual.0);
        }
    }
    assert!(statuses.is_superset(&[200, 400, 406].into()) && origin.requests().len() > 10, "{statuses:?}");
}

#[tokio::test]
async fn a_result_is_one_that_rmcp_would_write() {
    let gateway = Gateway::start().await;
    let origin = Origin::start().await;
    let tool = offer(&gateway, &origin.url(), json!({"result_max_bytes": 5})).await;
    let client = Client::new(&gateway).with("mcp-protocol-version", "2026-07-28");
    let client = client.with("mcp-method", "tools/call").with("mcp-name", &tool.name);

    let reply = client.call(&tool, json!({REVISION: "2026-07-28", CAPABILITIES: {}})).await;
    let result: rmcp::model::CallToolResult = serde_json::from_value(reply.json["result"].clone()).unwrap();
    assert_eq!((result.content.len(), result.is_error, result.result_type.is_some()), (2, Some(false), true));
    assert_eq!(json!(result), reply.json["result"]);
    assert!(outcome(&reply, "ok").get("result").is_none());
}

/// Without what differs from one call to the next.
fn comparable(mut reply: Reply) -> (u16, Value) {
    for path in ["_meta/toolgate~1call/call_id", "_meta/toolgate~1call/duration_ms", "requestState"] {
        reply.json.pointer_mut(&format!("/result/{path}")).map(Value::take);
    }
    (reply.status, reply.json)
}
