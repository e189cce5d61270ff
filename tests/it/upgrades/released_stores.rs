//! The stores in `tests/released`, each written by a release, open whole on the engine that the suite runs on.

use std::collections::BTreeSet;
use std::fs;

use super::*;
use crate::support::{Gateway, Origin, Protocol, Site, reply};

/// Where the stored tools point. Tests cannot count on having that port.
const STORED_ADDRESS: &str = "127.0.0.1:8443";

/// A site on a copy of the release's store, and what that release read back from it.
async fn open_copy(release: &str) -> (Site, Value) {
    let site = Site::new().await.env("TOOL_SECRET_KEY", &Site::secret_key(b'k'));
    let site = site.set("background.keep_hours", 8760).set("egress.allow_orgs", vec!["*"]);
    let file = |name: &str| format!("{}/tests/released/{release}/{name}", env!("CARGO_MANIFEST_DIR"));
    let expected = if site.is_on_postgres() {
        site.execute(&fs::read_to_string(file("postgres.sql")).unwrap()).await;
        file("postgres.expected.json")
    } else {
        fs::create_dir(site.path("data")).unwrap();
        site.write("data/toolgate.db", fs::read(file("sqlite.db")).unwrap());
        file("sqlite.expected.json")
    };
    (site, serde_json::from_slice(&fs::read(expected).unwrap()).unwrap())
}

async fn point_tools_at(site: &Site, origin: &Origin) {
    let address = origin.addr;
    site.execute(&format!("UPDATE tools SET definition = REPLACE(definition, '{STORED_ADDRESS}', '{address}')")).await;
}

/// Later releases may show more fields, but must show these as they were.
#[track_caller]
pub fn assert_holds(list: &Value, expected: &Value) {
    let (entries, expected) = (list["data"].as_array().unwrap(), expected.as_array().unwrap());
    assert_eq!(entries.len(), expected.len(), "{list}");
    for (entry, expected) in entries.iter().zip(expected) {
        // That count falls to zero as its window passes.
        for (field, value) in expected.as_object().unwrap().iter().filter(|(field, _)| *field != "recent_failures") {
            assert_eq!(entry.get(field), Some(value), "{field} of {}", expected["name"]);
        }
    }
}

#[tokio::test]
async fn format_1_reads_back_as_it_was_written() {
    let (site, expected) = open_copy("40bb74b").await;
    let gateway = site.set("background.concurrency", 0).start().await;
    let tenant = gateway.with_key(expected["key"].as_str());

    assert_holds(&tenant.get("/v1/tools").await.expect(200).json, &expected["tools"]);
    assert_holds(&gateway.get("/v1/orgs").await.expect(200).json, &expected["orgs"]);
    let agent = tenant.get("/v1/agents/a1/tools").await.expect(200).json;
    assert_holds(&agent, &json!([{"name": "once"}, {"name": "plain"}, {"name": "in_app"}]));
    assert_eq!(tenant.get("/v1/calls/waiting?session_id=s1").await.expect(200).json["state"], "queued");
}

#[tokio::test]
async fn format_1_is_unchanged_by_applying_its_export() {
    let (site, expected) = open_copy("40bb74b").await;
    let gateway = site.set("background.concurrency", 0).start().await;
    let tenant = gateway.with_key(expected["key"].as_str());
    let mut file = tenant.get("/v1/library").await.expect(200).json;
    // The second time, a field at its default sends each tool through all the checks.
    for _ in 0..2 {
        tenant.put("/v1/library?prune=true", file.clone()).await.expect(200);
        assert_holds(&tenant.get("/v1/tools").await.expect(200).json, &expected["tools"]);
        for tool in file["tools"].as_array_mut().unwrap() {
            tool["annotations"] = Value::Null;
        }
    }
}

#[tokio::test]
async fn format_1_delivers_its_waiting_job() {
    let ((site, expected), origin) = (open_copy("40bb74b").await, Origin::start().await);
    point_tools_at(&site, &origin).await;
    let gateway = site.start().await;

    let job =
        once(&gateway.with_key(expected["key"].as_str()), "/v1/calls/waiting?session_id=s1", "state", "done").await;
    assert_eq!(job["response"]["result"], json!({"fine": true}), "{job}");
    let [seen] = &origin.requests()[..] else { panic!("one request") };
    assert_eq!((seen.target(), &seen.json()["arguments"]), ("/plain", &json!({"id": 9_007_199_254_740_993_u64})));
    assert!(seen.is_signed_with(text(&expected["secrets"]["plain"])));
    assert_eq!(seen.header("x-api-key"), Some("shop-key"));
}

#[tokio::test]
async fn format_1_keeps_its_secrets_mappings_and_ended_calls() {
    let (site, expected) = open_copy("40bb74b").await;
    let answer = |_| reply::json(200, json!({"fine": true, "access_token": "issued"}));
    let origin = Origin::on(Protocol::Http1).reply(answer).await;
    point_tools_at(&site, &origin).await;
    // The ended calls have expired by the calendar.
    site.execute("UPDATE calls SET expires_at = 9000000000000 WHERE expires_at IS NOT NULL").await;
    let gateway = site.set("background.concurrency", 0).start().await;
    let tenant = gateway.with_key(expected["key"].as_str());
    let call = async |tool: &str, token: &Value| {
        let body =
            json!({"tool": tool, "arguments": {"id": 7}, "variables": {"who": "Ann"}, "confirmation_token": token});
        tenant.post("/v1/calls", body).await
    };
    let secret = |tool: &str| text(&expected["secrets"][tool]);

    for tool in ["plain", "gone", "mutual", "oauth"] {
        call(tool, &Value::Null).await.outcome("ok");
        assert!(origin.last_request().is_signed_with(secret(tool)), "{tool}");
    }
    assert_eq!(origin.last_request().header("authorization"), Some("Bearer issued"));

    assert_eq!(call("mapped", &Value::Null).await.outcome("ok")["result"], json!({"fine": true}));
    let seen = origin.last_request();
    assert_eq!((seen.head.method.as_str(), seen.target()), ("PATCH", "/orders/7?v=2"));
    assert_eq!(seen.json(), json!({"a.b": "Ann", "c[d]": {"argument": "id"}}));
    assert!(seen.request_is_signed_with(secret("mapped")));

    call("once", &Value::Null).await.outcome("ok");
    assert!(origin.last_request().header("webhook-signature").is_some());
    let asked = call("asks", &Value::Null).await.outcome("needs_confirmation");
    call("asks", &asked["confirmation_token"]).await.outcome("ok");

    for (id, state, outcome) in [("claimed", "done", "ok"), ("dead", "dead", "http_error")] {
        let ended = tenant.get(&format!("/v1/calls/{id}")).await.expect(200).json;
        assert_eq!([&ended["state"], &ended["response"]["outcome"]], [state, outcome], "{ended}");
    }
}

/// The first release ignores a field that it does not know and later erases it, and an unknown value stops its sync.
/// So whatever joins the newer list must be named by `stored::newer_field`.
#[tokio::test]
async fn a_definition_holds_only_what_format_1_knows_or_is_kept_from() {
    let format_1 = "DELETE GET PATCH POST PUT action_only app argument ask_first at_most_once auth basic body \
        certificate client_id constant cut delivery description encoding filler form header_names headers idempotent \
        json json_schema kind method mtls name oauth2_client_credentials parameters parameters_dialect path query \
        request result_fields result_max_bytes result_overflow scope secret_hint shrink signature_scheme standard \
        standard_webhooks timeout_ms token_url tool type url variable webhook";
    let newer = "agent_id annotations api_key array audience authorize_params authorize_url basic_raw bearer brackets \
        call call_id caller_headers claims client_auth comma confirm_prompt content_type destructiveHint end_user_id error_fields header \
        idempotentHint in integration issuer key_id multipart oauth2_jwt_bearer oauth2_user object openWorldHint optional \
        over params pipe readOnlyHint redirect_uris repeat repeat_window_secs result_headers result_variables \
        send_variables session_id shared_grant space style subject text title user_token username whole_body \
        allow_hosts deny_hosts discover fetch mcp remote_digest remote_name robots \
        action all ask by calls deny end_user message per_secs public_key rate_limits rules session \
        standard_webhooks_ed25519 when";
    let document = Gateway::start().await.get("/openapi.json").await.expect(200).json;
    let mut words = BTreeSet::new();
    collect_words(&document["components"]["schemas"]["Definition"], &document, &mut words, &mut BTreeSet::new());
    assert_eq!(words, format_1.split(' ').chain(newer.split(' ')).collect());
}

/// Every field's name and every enumerated value, at any depth.
fn collect_words<'a>(
    schema: &'a Value,
    document: &'a Value,
    words: &mut BTreeSet<&'a str>,
    visited: &mut BTreeSet<&'a str>,
) {
    words.extend(schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()));
    words.extend(schema["enum"].as_array().into_iter().flatten().map(text));
    let referred = schema["$ref"]
        .as_str()
        .filter(|pointer| visited.insert(pointer))
        .map(|pointer| document.pointer(&pointer[1..]).unwrap());
    let members = schema.as_object().into_iter().flat_map(|members| members.values());
    for inner in members.chain(schema.as_array().into_iter().flatten()).chain(referred) {
        collect_words(inner, document, words, visited);
    }
}
