//! What is remembered of calls: the log, the statistics, the failure counts, and the mail they lead to.

mod call_log;
mod failures;
mod mail;
mod org_log;
mod stats;

use serde_json::{Value, json};

use crate::support::{Api, Origin, Protocol, Site, Tool, eventually, reply};

const ANSWER: &str = "answer-7d41e0";
const ARGUMENT: &str = "argument-93b2c5";
const VARIABLE: &str = "variable-0c68fa";

/// Reports its failures several times a second.
async fn prompt_site() -> Site {
    Site::new().await.set("failures.report_every_minutes", 0.005)
}

/// Answers 500 to a call with the variable `fail`, and 200 to others.
async fn fickle_origin() -> Origin {
    Origin::on(Protocol::Http1)
        .reply(|seen| {
            let status = if seen.json()["variables"]["fail"].is_null() { 200 } else { 500 };
            reply::json(status, json!({"said": ANSWER}))
        })
        .await
}

/// Makes a call that [`fickle_origin`] fails, and returns the model's sentence.
async fn fail(tool: &Tool) -> String {
    tool.call_with(json!({"variables": {"fail": VARIABLE}})).await.failure("http_error", false)
}

async fn read(api: &Api, tool: &Tool) -> Value {
    api.get(&format!("/v1/tools/{}", tool.id)).await.expect(200).json
}

/// The tool, once it shows at least `count` recent failures.
async fn once_failed(api: &Api, tool: &Tool, count: u64) -> Value {
    let mut info = Value::Null;
    eventually(&format!("{count} recent failures"), async || {
        info = read(api, tool).await;
        info["recent_failures"].as_u64().unwrap() >= count
    })
    .await;
    info
}

#[track_caller]
fn assert_holds_no_values(text: &str) {
    for value in [ANSWER, ARGUMENT, VARIABLE] {
        assert!(!text.contains(value), "{value} in {text}");
    }
}
