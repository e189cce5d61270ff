//! The gRPC door's own ways: statuses, deadlines, and JSON as text.

use std::io::Read;

use flate2::read::{GzEncoder, ZlibEncoder};
use prost::Message;
use serde_json::{Value, json};
use tonic::{Code, Status};

use super::{URL, assign, full_schema, new_key, rpc};
use crate::support::grpc::proto::{CallRequest, CallResponse, ListAgentToolsRequest, ListAgentToolsResponse};
use crate::support::{Gate, Gateway, Grpc, Origin, Protocol, Site, reply};

#[track_caller]
fn assert_refusal(status: &Status, grpc_code: Code, code: &str) {
    assert_eq!(status.code(), grpc_code, "{status:?}");
    assert_eq!(status.metadata().get("toolgate-code").unwrap(), code, "{status:?}");
}

async fn list(grpc: &Grpc, agent_id: &str, format: &str) -> Result<ListAgentToolsResponse, Status> {
    grpc.unary("ListAgentTools", ListAgentToolsRequest { agent_id: agent_id.into(), format: format.into() }).await
}

#[tokio::test]
async fn every_field_arrives_and_numbers_keep_their_digits() {
    const NUMBERS: &str = r#"{"id":9007199254740993,"big":123456789012345678901234567890,"price":1.10}"#;
    let gateway = Gateway::start().await;
    let origin = Origin::on(Protocol::Http1).reply(|_| reply::bytes(201, &[], NUMBERS)).await;
    let tool = gateway.tool_with(&origin.url(), full_schema(json!({"type": "object"}))).await;
    assign(&gateway, "a1", &[&tool]).await;
    let request = CallRequest {
        call_id: "c1".into(),
        agent_id: "a1".into(),
        session_id: "s1".into(),
        end_user_id: "u1".into(),
        variables_json: NUMBERS.into(),
        ..rpc(&tool.name, NUMBERS)
    };
    let response = Grpc::connect(gateway.addr).await.call(request).await.unwrap();
    assert_eq!((response.ok, response.status, &*response.call_id, &*response.error), (true, Some(201), "c1", ""));
    assert_eq!(response.result_json, NUMBERS);
    let seen = origin.last_request();
    assert!(seen.is_signed_with(&tool.secret));
    assert_eq!(seen.text().matches(NUMBERS).count(), 2, "{}", seen.text());
    assert_eq!(["agent_id", "session_id", "end_user_id"].map(|id| seen.json()[id].clone()), ["a1", "s1", "u1"]);
}

#[tokio::test]
async fn the_models_mistakes_are_results_worded_as_over_http() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (tool, grpc) = (gateway.tool(&origin.url()).await, Grpc::connect(gateway.addr).await);
    let mistakes = ["{\"a\":", "[1]", "7", r#"{"a":1,"a":2}"#, r#"{"undeclared":1}"#];
    let cases = mistakes.map(|arguments| (&*tool.name, arguments, "invalid_arguments"));
    for (name, arguments, outcome) in cases.into_iter().chain([("nothing", "", "unknown_tool")]) {
        let over_http = gateway.post("/v1/calls", json!({"tool": name, "arguments": arguments})).await;
        let response = grpc.call(rpc(name, arguments)).await.unwrap();
        assert_eq!((&*response.outcome, response.status, &*response.result_json), (outcome, None, "null"));
        assert_eq!(response.error, over_http.failure(outcome, false));
    }
    for nothing in ["", " ", "null", "{}"] {
        assert_eq!(grpc.call(rpc(&tool.name, nothing)).await.unwrap().outcome, "ok", "{nothing:?}");
    }
}

#[tokio::test]
async fn refusals_are_statuses_worded_as_over_http() {
    let gateway = Site::new().await.set("limits.request_max_bytes", 4096).start().await;
    let grpc = Grpc::connect(gateway.addr).await;
    let (reader, caller) =
        (new_key(&gateway, "default", &["agent"]).await, new_key(&gateway, "default", &["call"]).await);
    gateway.new_org("acme").await;
    let suspended = new_key(&gateway, "acme", &["call"]).await;
    gateway.patch("/v1/orgs/acme", json!({"suspended": true})).await.expect(200);
    for (key, call_id, grpc_code, http_status, code) in [
        ("tg_unknown", "", Code::Unauthenticated, 401, "unauthorized"),
        (&reader, "", Code::PermissionDenied, 403, "forbidden"),
        (&suspended, "", Code::PermissionDenied, 403, "account_suspended"),
        (&caller, "é 100%", Code::InvalidArgument, 422, "validation"),
        (&caller, &"x".repeat(5000), Code::ResourceExhausted, 413, "too_large"),
    ] {
        let request = CallRequest { call_id: call_id.into(), ..rpc("any", "") };
        let status = grpc.with("authorization", &format!("Bearer {key}")).call(request).await.unwrap_err();
        assert_refusal(&status, grpc_code, code);
        let over_http = gateway.with_key(Some(key)).post("/v1/calls", json!({"tool": "any", "call_id": call_id})).await;
        assert_eq!(over_http.refusal(http_status, code)["message"], status.message());
    }
    for org in ["", "nobody"] {
        let status = grpc.with("toolgate-org", org).call(rpc("any", "")).await.unwrap_err();
        assert_refusal(&status, Code::NotFound, "not_found");
    }
    for variables in ["{", "[]"] {
        let status = grpc.call(CallRequest { variables_json: variables.into(), ..rpc("any", "") }).await.unwrap_err();
        assert_refusal(&status, Code::InvalidArgument, "validation");
    }
    let labels = [("route", "/toolgate.v1.Gateway/Call"), ("status", "403")];
    assert_eq!(gateway.metrics().await.sum("toolgate_api_requests_total", &labels), 2.0);
}

#[tokio::test]
async fn a_limit_says_when_to_come_back() {
    let (gateway, gate) = (Site::new().await.set("limits.org_in_flight", 1).start().await, Gate::default());
    let origin = Origin::on(Protocol::Http1).behind(&gate).await;
    let tool = gateway.tool(&origin.url()).await;
    let running = tool.spawn_call();
    origin.wait_for_requests(1).await;
    let status = Grpc::connect(gateway.addr).await.call(rpc(&tool.name, "")).await.unwrap_err();
    assert_refusal(&status, Code::ResourceExhausted, "rate_limited");
    assert_eq!(status.metadata().get("retry-after").unwrap(), "1");
    gate.open();
    running.await.unwrap().outcome("ok");
}

#[tokio::test]
async fn a_broken_message_gets_a_status_and_the_connection_lives_on() {
    let gateway = Gateway::start().await;
    let grpc = Grpc::connect(gateway.addr).await;
    let bodies: [&[u8]; 5] =
        [b"", b"\0\0", b"\0\xff\xff\xff\xffab", b"\0\0\0\0\x03\x0a\x01\xff", b"\x01\0\0\0\x03\x0a\x01a"];
    for body in bodies {
        assert_ne!(grpc.send("Call", body.to_vec()).await.unwrap_err().code(), Code::Ok, "{body:?}");
    }
    assert_eq!(grpc.send("Nothing", vec![0; 5]).await.unwrap_err().code(), Code::Unimplemented);
    assert_eq!(grpc.call(rpc("any", "")).await.unwrap().outcome, "unknown_tool");
}

#[tokio::test]
async fn a_deadline_shortens_a_call_and_never_lengthens_it() {
    let (gateway, never) = (Gateway::start().await, Gate::default());
    let (origin, grpc) = (Origin::on(Protocol::Http1).behind(&never).await, Grpc::connect(gateway.addr).await);
    for (tool_ms, call_ms, deadline) in
        [(30_000, 0, "300m"), (30_000, 0, "1n"), (30_000, 300, "1H"), (1000, 0, "99999999H")]
    {
        let tool = gateway.tool_with(&origin.url(), json!({"timeout_ms": tool_ms})).await;
        let request = CallRequest { timeout_ms: call_ms, ..rpc(&tool.name, "") };
        let response = grpc.with("grpc-timeout", deadline).call(request).await.unwrap();
        assert!(response.outcome == "timeout" && response.duration_ms < 30_000, "{deadline}: {response:?}");
    }
    for bad in ["", "S", "5", "-1S", "1.5S", "5s"] {
        let status = grpc.with("grpc-timeout", bad).call(rpc("any", "")).await.unwrap_err();
        assert_refusal(&status, Code::InvalidArgument, "validation");
    }
}

#[tokio::test]
async fn an_agents_tools_are_listed_as_over_http() {
    let gateway = Gateway::start().await;
    let acme = gateway.new_org("acme").await;
    let first = acme.tool_with(URL, json!({"filler": "One moment.", "ask_first": true, "timeout_ms": 2500})).await;
    let second = acme.tool_with(URL, full_schema(json!({"type": "object", "minProperties": 1}))).await;
    assign(&acme, "a1", &[&second, &first]).await;
    let platform = Grpc::connect(gateway.addr).await;
    assert_eq!(list(&platform, "a1", "").await.unwrap(), ListAgentToolsResponse::default());

    let grpc = platform.with("toolgate-org", "acme");
    let (tools, plain) = (list(&grpc, "a1", "").await.unwrap().tools, acme.get("/v1/agents/a1/tools").await.json);
    assert_eq!(tools.len(), 2);
    assert_eq!((&*tools[1].filler, tools[1].ask_first), ("One moment.", true));
    for (tool, over_http) in tools.iter().zip(plain["data"].as_array().unwrap()) {
        let fields = json!({"id": tool.id, "name": tool.name, "description": tool.description, "kind": tool.kind,
            "parameters": tool.parameters_json.parse::<Value>().unwrap(), "version": tool.version,
            "parameters_dialect": tool.parameters_dialect, "timeout_ms": tool.timeout_ms, "ask_first": tool.ask_first,
            "filler": Some(&tool.filler).filter(|filler| !filler.is_empty())});
        for (name, value) in fields.as_object().unwrap() {
            assert_eq!(&over_http[name], value, "{name}");
        }
    }
    for format in ["openai", "openai_responses", "anthropic", "gemini"] {
        let exported: Value = list(&grpc, "a1", format).await.unwrap().tools_json.parse().unwrap();
        assert_eq!(exported, acme.get(&format!("/v1/agents/a1/tools?format={format}")).await.json["tools"]);
    }
    for (agent, format) in [("", ""), ("a1", "cohere")] {
        assert_refusal(&list(&grpc, agent, format).await.unwrap_err(), Code::InvalidArgument, "validation");
    }
}

#[tokio::test]
async fn a_compressed_message_is_decoded_within_the_size_limit() {
    let (gateway, origin) =
        (Site::new().await.set("limits.request_max_bytes", 10_000).start().await, Origin::start().await);
    let tool = gateway.tool_with(&origin.url(), full_schema(json!({"type": "object"}))).await;
    let grpc = Grpc::connect(gateway.addr).await;
    let send = async |named: &str, used: &str, letters: usize| {
        let plain = rpc(&tool.name, &json!({"text": "a".repeat(letters)}).to_string()).encode_to_vec();
        let mut message = Vec::new();
        match used {
            "gzip" => GzEncoder::new(&plain[..], Default::default()).read_to_end(&mut message).unwrap(),
            _ => ZlibEncoder::new(&plain[..], Default::default()).read_to_end(&mut message).unwrap(),
        };
        let framed = [&[1][..], &(message.len() as u32).to_be_bytes(), &message].concat();
        grpc.with("grpc-encoding", named).send("Call", framed).await
    };
    for encoding in ["gzip", "deflate"] {
        assert!(CallResponse::decode(send(encoding, encoding, 9000).await.unwrap().slice(5..)).unwrap().ok);
        assert_refusal(&send(encoding, encoding, 5_000_000).await.unwrap_err(), Code::ResourceExhausted, "too_large");
    }
    for named in ["deflate", "identity"] {
        assert_eq!(send(named, "gzip", 1).await.unwrap_err().code(), Code::Internal);
    }
    let unknown = send("snappy", "gzip", 1).await.unwrap_err();
    assert_eq!(unknown.code(), Code::Unimplemented);
    assert_eq!(unknown.metadata().get("grpc-accept-encoding").unwrap(), "gzip,deflate,identity");
    assert_eq!(origin.requests().len(), 2);
}
