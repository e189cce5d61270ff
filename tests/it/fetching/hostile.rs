//! Pages that are built to cost time or memory. The `neighbours` benchmark times them.

use futures_util::{StreamExt, stream};

use super::*;
use crate::support::eventually;

/// Gives the call that reads the page's last part.
async fn last_part(tool: &Tool, url: &str) -> Value {
    let first = read(tool, url).await.outcome("ok");
    if first["result"]["next_offset"].is_null() {
        return first;
    }
    let error = tool.call_with(json!({"arguments": {"url": url, "offset": u32::MAX}})).await.json["error"].to_string();
    let length = error.split(' ').find_map(|word| word.parse::<usize>().ok()).unwrap();
    tool.call_with(json!({"arguments": {"url": url, "offset": length - 1}})).await.outcome("ok")
}

#[tokio::test]
async fn a_costly_page_keeps_its_start_and_says_that_it_ends_early() {
    let gateway = Gateway::start().await;
    let tool = reader(&gateway, json!({})).await;
    let numbered = |count, each: fn(usize) -> String| (0..count).map(each).collect::<String>();
    for (name, rest) in [
        ("nested", "<div>".repeat(200_000)),
        ("nested tables", "<table><td>".repeat(100_000)),
        ("attributes", format!("<b {}>", numbered(200_000, |number| format!("a{number} ")))),
        ("reopened", format!("<p>{}{}", numbered(500, |number| format!("<b id={number}>")), "<p>x".repeat(200_000))),
        ("long links", format!("<base href='/{}/'>{}", "a".repeat(4000), "<a href=b>c</a>".repeat(5000))),
        ("indented lines", format!("{}<pre>{}", "<blockquote>".repeat(500), "x\n".repeat(200_000))),
        ("costly link", format!("<p><a href='ftp://{}/'>{}", String::from_iter('一'..'凞'), "<p>x".repeat(25_000))),
        ("huge", "word ".repeat(1 << 20)),
    ] {
        let origin = site(move |_| html(format!("<p>The start</p>{rest}"))).await;
        let first = read(&tool, &origin.url()).await.outcome("ok");
        assert!(first["result"]["text"].as_str().unwrap().starts_with("The start"), "{name}");
        let last = last_part(&tool, &origin.url()).await;
        assert!(last["truncated"] == true && last["notice"].as_str().unwrap().contains("ends early"), "{name}: {last}");
    }
    eventually("the memory", async || gateway.metrics().await.sum("toolgate_buffered_bytes", &[]) == 0.0).await;
    assert!(gateway.process.peak_memory_mib().is_none_or(|mib| mib < 300));
}

#[tokio::test]
async fn a_deep_or_ragged_page_within_the_limits_loses_no_text() {
    let gateway = Gateway::start().await;
    let ragged = format!("<table><tr>{}{}</table>", "<th>h".repeat(500), "<tr><td>d".repeat(500));
    let deep = format!("{}one<p><a href='/x'>two</a></p>{}three", "<div>".repeat(900), "<ul><li>".repeat(40));
    let (origin, tool) = (site(move |_| html(format!("{ragged}{deep}"))).await, reader(&gateway, json!({})).await);
    let call = read(&tool, &origin.url()).await.outcome("ok");
    let text = call["result"]["text"].as_str().unwrap();
    assert!(text.contains(&format!("one\n\n[two]({})", at(&origin, "/x"))) && text.ends_with("three"), "{text}");
    assert_eq!([text.matches("h\n").count(), text.matches("d\n").count()], [500, 500]);
    assert_eq!([&call["truncated"], &call["result"]["next_offset"]], [&json!(false), &json!(null)]);
}

#[tokio::test]
async fn an_endless_page_ends_at_the_size_limit_or_the_deadline() {
    let gateway = Gateway::start().await;
    let origin = site(|seen| match seen.target() {
        "/fast" => reply::stream(stream::repeat("more ".repeat(1000).into())),
        _ => reply::stream_of("text/event-stream", stream::iter(["data: 1\n\n".into()]).chain(stream::pending())),
    });
    let (origin, tool) = (origin.await, reader(&gateway, json!({})).await);
    assert!(
        last_part(&tool, &at(&origin, "/fast")).await["notice"]
            .as_str()
            .unwrap()
            .contains("longer than the gateway reads")
    );
    let slow = tool.call_with(json!({"arguments": {"url": at(&origin, "/slow")}, "timeout_ms": 1000})).await;
    assert!(slow.failure("timeout", true).starts_with("The page's server did not answer in time"));
}

#[tokio::test]
async fn a_page_that_the_organisation_has_no_memory_for_fails_alone() {
    let gateway = Site::new().await.set("limits.org_buffered_bytes", 4 << 20).start().await;
    let origin = site(|seen| html("<p>x".repeat(if seen.target() == "/dense" { 100_000 } else { 1 }))).await;
    let tool = reader(&gateway, json!({})).await;
    assert!(read(&tool, &at(&origin, "/dense")).await.failure("bad_response", true).contains("short of memory"));
    read(&tool, &origin.url()).await.outcome("ok");
}
