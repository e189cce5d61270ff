//! Saving the body of an unsaved test as a tool.

use serde_json::{Value, json};

use crate::support::{Gateway, Origin};

fn draft(label: &str) -> Value {
    json!({"label": label, "description": "Finds it.", "url": "https://shop.example.test/", "method": "GET"})
}

#[tokio::test]
async fn the_saved_tool_sends_what_its_test_sent_now_signed() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let params = json!([
        {"name": "text", "type": "string", "source": "llm", "description": "Ask.", "required": true},
        {"name": "rate", "type": "number", "source": "constant", "constantValue": "2.50"},
        {"name": "from", "type": "string", "source": "caller_number"},
        {"name": "to", "type": "string", "source": "called_number"},
        {"name": "count", "type": "number", "source": "llm", "description": "Ask."},
    ]);
    for method in ["get", "POST"] {
        let body = json!({
            "label": method, "description": "Finds it.", "url": origin.url() + "?sig=a%2Bb", "method": method,
            "headers": {"X-Key": "k", "User-Agent": "shop/1"}, "params": params, "arguments": {"text": "a&b č"},
        });
        assert_eq!(gateway.post("/v1/tools/test", body.clone()).await.expect(200).json["status"], 200);
        let tried = origin.last_request();
        let saved = gateway.post("/v1/tools", body).await.expect(201).json;
        let call = async |arguments: Value| {
            let variables = json!({"caller_number": "+15555550100", "called_number": "+15555550100"});
            gateway
                .post("/v1/calls", json!({"tool": saved["name"], "arguments": arguments, "variables": variables}))
                .await
        };
        call(json!({"count": 1, "text": "a&b č"})).await.outcome("ok");
        let sent = origin.last_request();
        assert_eq!((&sent.head.method, sent.target(), sent.text()), (&tried.head.method, tried.target(), tried.text()));
        for name in ["x-key", "user-agent", "content-type"] {
            assert_eq!(sent.header(name), tried.header(name));
        }
        assert_eq!(tried.header("x-tool-request-signature"), None);
        assert!(sent.request_is_signed_with(saved["secret"].as_str().unwrap()));

        call(json!({"text": "a"})).await.outcome("ok");
        for arguments in [json!({}), json!({"text": 1}), json!({"text": "a", "from": "+15555550199"})] {
            call(arguments).await.failure("invalid_arguments", false);
        }
    }
}

#[tokio::test]
async fn the_name_comes_from_the_label() {
    let gateway = Gateway::start().await;
    for (label, name) in
        [("Ověřit objednávku", "overit_objednavku"), (" Find -- Order! ", "find_order"), ("24h help", "tool_24h_help")]
    {
        assert_eq!(gateway.post("/v1/tools", draft(label)).await.expect(201).json["name"], name);
    }
    gateway.post("/v1/tools", draft(&"long ".repeat(40))).await.expect(201);
    gateway.post("/v1/tools", draft("FIND ORDER")).await.refusal(409, "conflict");
    for label in ["End call", "transfer_call", "TL order", "?!", ""] {
        assert_eq!(gateway.post("/v1/tools", draft(label)).await.refusal(422, "validation")["field"], "label");
    }
}

#[tokio::test]
async fn saving_converts_the_timeout_and_needs_a_description() {
    let gateway = Gateway::start().await;
    let save_with = async |field: &str, value: Value| {
        let mut body = draft(field);
        body[field] = value;
        gateway.post("/v1/tools", body).await
    };
    assert_eq!(save_with("params", json!([])).await.expect(201).json["timeout_ms"], 20_000);
    assert_eq!(save_with("timeoutSecs", json!(30)).await.expect(201).json["timeout_ms"], 30_000);
    for (field, value) in [("description", Value::Null), ("description", json!("")), ("timeoutSecs", json!(4))] {
        assert_eq!(save_with(field, value).await.refusal(422, "validation")["field"], field);
    }
    save_with("params", json!([{"name": "a"}])).await.refusal(422, "invalid_tool_params");
}
