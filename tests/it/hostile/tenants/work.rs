//! Schemas, arguments and answers that take far more time than their size suggests.

use bytes::Bytes;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::support::{Protocol, Wire, reply};

/// Asserts that most of what `load` costs is spent away from the threads that serve everyone.
async fn elsewhere<T>(capped: &Capped, load: impl Future<Output = T>) -> T {
    let (serving_before, all_before) = capped.process.cpu_ticks();
    let output = load.await;
    let (serving, all) = capped.process.cpu_ticks();
    let (serving, all) = (serving - serving_before, all - all_before);
    assert!(serving * 2 < all, "{serving} of {all} ticks were spent on the main thread or a worker");
    output
}

fn all_of() -> (Value, Value) {
    (taking(json!({"allOf": vec![json!({"items": {"minimum": 0}}); 900]})), json!({"x": vec![0; 10_000]}))
}

#[tokio::test]
async fn a_schema_is_compiled_once_and_not_at_the_start() {
    let (capped, a, origin) = start(site().await).await;
    let before = compiled(&capped).await;
    let tool = elsewhere(&capped, a.tool_with(&origin.url(), taking(json!({"pattern": r"\p{L}{10}1"})))).await;
    a.patch(&tool.path(), json!({"description": "Changed."})).await.expect(200);
    tool.call().await.outcome("ok");
    assert_eq!(compiled(&capped).await, before + 1.0);

    let capped = capped.restart().await;
    assert_eq!(compiled(&capped).await, 0.0);
    let tool = tool.via(&capped.with_key(a.key()));
    join_all((0..8).map(async |_| tool.call().await.outcome("ok"))).await;
    assert_eq!(compiled(&capped).await, 1.0);
}

#[tokio::test]
async fn a_pattern_that_takes_seconds_to_compile_is_refused_and_a_stored_one_delays_only_its_owner() {
    let (capped, a, origin) = start(site().await).await;
    let pattern = json!({"pattern": format!("(?i){}", r"\p{Any}".repeat(300))});
    assert!(refused_schema(&a, pattern.clone()).await.contains("over 10000000 steps to compile"));

    let tool = placeholder_tool(&a, &origin).await;
    let (capped, a) = restart_with_stored(capped, &a, pattern.clone()).await;
    assert_eq!(a.get("/v1/tools").await.expect(200).json["data"][0]["parameters"]["properties"]["x"], pattern);
    let tool = tool.via(&a);
    for reply in capped.withstands(join_all((0..20).map(|_| tool.call_with(json!({"timeout_ms": 500}))))).await {
        assert!(reply.failure("timeout", false).contains("gateway was too busy"));
    }
    capped.tool(&origin.url()).await.call().await.outcome("ok");
    a.delete(&tool.path()).await.expect(204);
}

#[tokio::test]
async fn checks_that_nobody_waits_for_are_dropped_and_hold_up_no_large_call_of_another() {
    let ((capped, a, origin), (fields, arguments)) = (start(site().await).await, all_of());
    let body = json!({"tool": a.tool_with(&origin.url(), fields).await.name, "arguments": arguments}).to_string();
    let mut callers = Vec::new();
    for _ in 0..100 {
        callers.push(Wire::connect(capped.addr).await);
        let request = format!("{}Content-Length: {}\r\n\r\n{body}", a.raw_post("/v1/calls"), body.len());
        callers.last_mut().unwrap().send(request).await;
    }
    eventually("the checks to queue up", async || capped.gauge("toolgate_calls_in_flight").await > 80).await;
    capped.healthy.call_with(json!({"arguments": {"text": "x".repeat(70_000)}})).await.outcome("ok");
    assert!(capped.gauge("toolgate_calls_in_flight").await > 50, "the healthy call waited for the queue");

    drop(callers);
    capped.recovers().await;
    assert!(capped.metrics().await.sum("toolgate_calls_total", &[("outcome", "cancelled")]) > 50.0);
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn a_queued_check_ends_at_its_deadline_and_is_not_held_against_the_tool() {
    let site = site().await.set("breaker.failures", 1).set("failures.report_every_minutes", 0.002);
    let ((capped, a, origin), (fields, arguments)) = (start(site).await, all_of());
    let tool = a.tool_with(&origin.url(), fields).await;
    let call = || tool.call_with(json!({"arguments": arguments, "timeout_ms": 1000}));
    let replies = capped.withstands(join_all((0..60).map(|_| call()))).await;
    let (late, checked): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.json["outcome"] == "timeout");
    assert!(!late.is_empty() && late.iter().all(|reply| reply.failure("timeout", false).contains("too busy")));
    checked.iter().for_each(|reply| _ = reply.failure("invalid_arguments", false));
    tool.call().await.outcome("ok");

    // Failures are written in order, so once this one shows, any of the others would too.
    let broken = a.tool(&origin.url_at("nowhere.example.test")).await;
    broken.call().await.outcome("unreachable");
    eventually("a failure to show", async || a.get(&broken.path()).await.json["recent_failures"] == 1).await;
    assert_eq!(a.get(&tool.path()).await.json["recent_failures"], 0);
}

#[tokio::test]
async fn keywords_that_multiply_the_work_run_out_of_steps() {
    let (capped, a, origin) = start(site().await).await;
    let keys: serde_json::Map<_, _> = (0..6000).map(|key| (format!("{key:x}"), json!([]))).collect();
    let branches = [vec![false; 9000], vec![true]].concat();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let letters = String::from_iter((0..200_000).map(|_| if random.random() { 'a' } else { 'b' }));
    let key_patterns: serde_json::Map<_, _> =
        (0..64).map(|n| (format!("[ab]*a[ab]{{200}}c{n}"), json!(false))).collect();
    for (x, value) in [
        (json!({"items": {"dependentRequired": keys}}), json!(vec![json!({}); 15_000])),
        (json!({"items": {"oneOf": branches}}), json!(vec![json!({}); 20_000])),
        (json!({"pattern": "[ab]*a[ab]{3000}c"}), json!(letters)),
        (json!({"patternProperties": key_patterns}), json!({&letters[..10_000]: 0})),
        (json!({"format": "regex"}), json!(String::from_iter((0..20_000).map(|n| format!("(?<a{n}>)"))))),
    ] {
        let (tool, arguments) = (a.tool_with(&origin.url(), taking(x)).await, json!({"x": value}).to_string());
        let reply = capped.withstands(tool.call_raw(&arguments)).await;
        assert!(reply.failure("invalid_arguments", false).contains("over 20000000 steps"), "{}", reply.text);
    }
}

#[tokio::test]
async fn a_costly_pattern_makes_only_the_strings_that_it_reads_dear() {
    let (_capped, a, origin) = start(site().await).await;
    let properties = json!({"to": {"pattern": "[A-Za-z0-9 ]{1,1000}"}, "body": {"maxLength": 1_000_000}});
    let tool = a.tool_with(&origin.url(), taking(json!({"properties": properties}))).await;
    let call = async |x: Value| tool.call_with(json!({"arguments": {"x": x}})).await;
    call(json!({"to": "Ann", "body": "x".repeat(300_000)})).await.outcome("ok");
    assert!(call(json!({"to": "x".repeat(50_000)})).await.failure("invalid_arguments", false).contains("steps"));
}

/// The search found it: 40 KB took over two seconds and 300 MiB to compile.
#[tokio::test]
async fn a_chain_of_references_beside_unevaluated_items_is_refused() {
    let (capped, a, origin) = start(site().await).await;
    let chain = |length: usize| {
        let next = |n: usize| json!({"$ref": format!("#/properties/x/$defs/d{}", n + 1)});
        let link = |n| (format!("d{n}"), json!({"anyOf": [next(n), next(n)], "unevaluatedItems": false}));
        let links: serde_json::Map<_, _> = (0..length).map(link).chain([(format!("d{length}"), json!({}))]).collect();
        json!({"$ref": "#/properties/x/$defs/d0", "$defs": links})
    };
    assert!(capped.withstands(refused_schema(&a, chain(300))).await.contains("unevaluatedItems beside $ref"));
    a.tool_with(&origin.url(), taking(chain(20))).await;
}

/// The search found it: 12 KB took minutes and over 2 GiB to compile.
#[tokio::test]
async fn resources_that_can_be_passed_in_many_orders_are_refused() {
    let (capped, a, origin) = start(site().await).await;
    let nest = |depth: usize| {
        (0..depth).fold(json!({}), |inner, n| {
            let again = json!({"items": {"$dynamicRef": format!("#a{}", n % 3)}});
            json!({"$id": format!("urn:r{n}"), "$dynamicAnchor": format!("a{}", n % 3), "anyOf": [inner, again]})
        })
    };
    assert!(capped.withstands(refused_schema(&a, nest(25))).await.contains("both an $id and a reference"));
    a.tool_with(&origin.url(), taking(nest(3))).await;
}

#[tokio::test]
async fn a_call_whose_check_leaves_the_worker_is_still_sent_if_its_caller_hangs_up() {
    let (capped, a, origin) = start(site().await).await;
    let tool = a.tool_with(&origin.url(), taking(json!({"items": {"minimum": 0}}))).await;
    let body = json!({"tool": tool.name, "arguments": {"x": vec![0; 15_000]}}).to_string();
    let mut caller = Wire::connect(capped.addr).await;
    caller.send(format!("{}Content-Length: {}\r\n\r\n{body}", a.raw_post("/v1/calls"), body.len())).await;
    let has_begun = async || capped.gauge("toolgate_calls_in_flight").await > 0 || origin.connections() > 0;
    eventually("the call to begin", has_begun).await;
    drop(caller);
    origin.wait_for_requests(1).await;
}

#[tokio::test]
async fn answers_that_decompress_to_nothing_are_read_beside_healthy_calls() {
    let (capped, a, _) = start(site().await).await;
    let blocks = [&[0x78, 0x9c][..], &[0x02, 0x08, 0x20, 0x80, 0x00].repeat(400_000), &[3, 0, 0, 0, 0, 1]].concat();
    let member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    for (encoding, body) in [("deflate", blocks), ("gzip", member.finish().unwrap().repeat(100_000))] {
        let body = Bytes::from(body);
        let answer = move |_| reply::bytes(200, &[("content-encoding", encoding)], body.clone());
        let origin = Origin::on(Protocol::Http1).reply(answer).await;
        let tool = a.tool_with(&origin.url(), taking(json!({}))).await;
        for reply in capped.withstands(join_all((0..4).map(|_| tool.call()))).await {
            assert_eq!(reply.outcome("ok")["result"], Value::Null);
        }
    }
}

#[tokio::test]
async fn many_placeholders_or_names_are_filled_from_many_keys_off_the_workers() {
    let (capped, a, origin) = start(site().await).await;
    let arguments = format!(r#"{{{}"x":7}}"#, String::from_iter((0..80_000).map(|key| format!(r#""\n{key}":0,"#))));
    let names: serde_json::Map<_, _> = (0..200).map(|name| (format!("n{name}"), json!({"argument": "x"}))).collect();
    for (url_end, request, sevens) in [
        ("{x}".repeat(600), json!({"method": "POST", "path": {"x": {"argument": "x"}}}), 600),
        (String::new(), json!({"method": "POST", "body": names}), 200),
    ] {
        let mut fields = taking(json!({"type": "integer"}));
        fields["request"] = request;
        let tool = a.tool_with(&format!("{}/{url_end}", origin.url()), fields).await;
        elsewhere(&capped, tool.call_raw(&arguments)).await.outcome("ok");
        capped.withstands(tool.call_raw(&arguments)).await.outcome("ok");
        let seen = origin.last_request();
        assert_eq!(seen.head.uri.path().matches('7').count() + seen.text().matches(":7").count(), sevens);
    }
}

/// The search found it: 13 KB of arguments became a megabyte on a worker.
#[tokio::test]
async fn a_short_list_under_many_names_is_placed_off_the_workers() {
    let (capped, a, origin) = start(site().await).await;
    let names: serde_json::Map<_, _> = (0..20).map(|name| (format!("n{name}"), json!({"argument": "x"}))).collect();
    let mut fields = taking(json!({}));
    fields["request"] = json!({"method": "POST", "encoding": "form", "body": names});
    let tool = a.tool_with(&origin.url(), fields).await;
    elsewhere(&capped, tool.call_with(json!({"arguments": {"x": vec![0; 6000]}}))).await.outcome("ok");
    assert_eq!(origin.last_request().text().matches("=0").count(), 20 * 6000);
}

#[tokio::test]
async fn a_mapping_or_an_mcp_message_past_its_limit_is_refused() {
    let (_capped, a, origin) = start(site().await).await;
    let request = json!({"method": "POST", "body": {"a": {"constant": "x".repeat(64 << 10)}}});
    let refusal = a.post("/v1/tools", tool_body(&origin.url(), json!({"request": request}))).await;
    assert!(refusal.refusal(422, "validation")["message"].as_str().unwrap().contains("at most 65536 bytes"));

    for padding in [json!("x".repeat(128 << 10)), json!(vec![0; 1000])] {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": {"a": padding}}});
        let refusal = a.post("/v1/agents/a/mcp", message).await.expect(413);
        assert!(refusal.text.contains("at most 131072 bytes and 1000 keys and values"), "{}", refusal.text);
    }
}
