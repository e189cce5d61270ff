//! What a model reads of a page.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;
use crate::integrations::faulty_field;
use crate::jobs::ended;

const ARTICLE: &str = r##"<!doctype html><html><head><title> Tea &amp;
  cake </title><style>p { color: red }</style><script>steal()</script></head><body>
<h1>Menu</h1><p onclick="steal()">See <a href="../list?a=1&amp;b=2">the <b>list</b></a>, <a href="javascript:steal()">this</a>
<img src="//cdn.example.test/a.png" alt="A cake"><img src="data:image/png;base64,AAAA"></p><p hidden>Unseen</p>
<a href="/Tea_(drink)"><h2>A card</h2><p>Its text</p></a>
<ul><li>One<ol start="3"><li>Three</ol><li>Two m<sup>2</sup>, <s>9</s> 8</ul>
<pre><code class="language-sh">make <span>tea</span>
  now</code></pre>
<table><tr><th>Item<th>Price<tr><th>Tea<td>2 | 3</table>
<table><tr><td><p>Left</p><td><p>Right</p></table><svg><title>Icon</title></svg><script>steal()</script>"##;

const MARKDOWN: &str = "# Menu

See [the **list**](ROOT/list?a=1&b=2), this ![A cake](https://cdn.example.test/a.png)

[A card Its text](ROOT/Tea_%28drink%29)

- One
  3. Three
- Two m^(2), (struck out: 9) 8

```sh
make tea
  now
```

| Item | Price |
| - | - |
| Tea | 2 \\| 3 |

Left

Right";

#[tokio::test]
async fn html_becomes_markdown_and_the_request_names_only_the_gateway() {
    let gateway = Gateway::start().await;
    let origin = site(|seen| match seen.target() {
        "/old" => reply::bytes(301, &[("location", "/menu/today#top"), ("set-cookie", "seen=1")], ""),
        _ => html(ARTICLE),
    });
    let (origin, tool) = (origin.await, reader(&gateway, json!({})).await);
    let call =
        json!({"arguments": {"url": format!(" {} ", at(&origin, "/old"))}, "session_id": "s", "end_user_id": "ann"});
    let text = MARKDOWN.replace("ROOT", &at(&origin, ""));
    let expected = json!({"url": at(&origin, "/menu/today"), "title": "Tea & cake", "text": text, "next_offset": null});
    assert_eq!(tool.call_with(call).await.outcome("ok")["result"], expected);

    for seen in origin.requests() {
        let names: std::collections::BTreeSet<_> = seen.head.headers.keys().map(|name| name.as_str()).collect();
        assert_eq!(names, ["accept", "accept-encoding", "host", "user-agent"].into());
        assert!(seen.head.method == "GET" && seen.header("user-agent").unwrap().starts_with("toolgate/"));
    }
}

#[tokio::test]
async fn json_and_text_pass_as_they_are_and_binary_is_described() {
    let gateway = Gateway::start().await;
    let origin = site(|seen| match seen.target() {
        "/json" => reply::bytes(200, &[("content-type", "application/json")], r#"{"n": 1.50, "a": "<b>"}"#),
        "/text" => reply::bytes(200, &[("content-type", "text/plain; charset=latin1")], &b"<b>caf\xe9</b>\r\n"[..]),
        "/untyped" => reply::bytes(200, &[], "\n<!DOCTYPE html><script>a()</script><b>Hi</b>"),
        "/pdf" => reply::bytes(200, &[("content-type", "application/pdf")], &b"%PDF\0\x01\x02"[..]),
        _ => reply::bytes(404, &[("content-type", "text/html")], "<h1>Not here</h1>"),
    });
    let (origin, tool) = (origin.await, reader(&gateway, json!({})).await);
    for (path, outcome, text) in [
        ("/json", "ok", r#"{"n": 1.50, "a": "<b>"}"#),
        ("/text", "ok", "<b>café</b>\r\n"),
        ("/untyped", "ok", "**Hi**"),
        ("/pdf", "ok", "[binary content: application/pdf, 7 bytes]"),
        ("/none", "http_error", "# Not here"),
    ] {
        assert_eq!(read(&tool, &at(&origin, path)).await.outcome(outcome)["result"]["text"], text);
    }
}

#[tokio::test]
async fn reading_on_loses_and_repeats_nothing_even_if_the_page_changes() {
    let (gateway, visits) = (Gateway::start().await, AtomicUsize::new(0));
    let page = |visit: usize| (0..300).fold("!".repeat(visit), |page, line| page + &format!("\"{line}\" é😀\n"));
    let origin =
        site(move |_| reply::bytes(200, &[("content-type", "text/plain")], page(visits.fetch_add(1, SeqCst)))).await;
    let tool = reader(&gateway, json!({"result_max_bytes": 500})).await;
    let part = async |session: &str, offset: &Value| {
        tool.call_with(json!({"arguments": {"url": origin.url(), "offset": offset}, "session_id": session})).await
    };
    let (mut text, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let call = part("ours", &offset).await.outcome("ok");
        assert!(
            call["result"].to_string().len() <= 500 && call["truncated"] == false && call["notice"].is_null(),
            "{call}"
        );
        text += call["result"]["text"].as_str().unwrap();
        offset = call["result"]["next_offset"].clone();
        part("another", &json!(null)).await.outcome("ok");
    }
    assert_eq!(text, page(0));

    assert!(part("third", &json!(10)).await.outcome("ok")["notice"].as_str().unwrap().contains("fetched again"));
    assert!(part("another", &json!(10)).await.outcome("ok")["notice"].as_str().unwrap().contains("fetched again"));
    assert!(part("ours", &json!(1_000_000)).await.failure("invalid_arguments", false).contains("past the end"));
    part("ours", &json!(-1)).await.failure("invalid_arguments", false);
}

#[tokio::test]
async fn robots_txt_is_obeyed_on_every_step_unless_the_tool_says_otherwise() {
    let gateway = Gateway::start().await;
    let rules = "\u{feff}User-agent: *\r\nDisallow: /\r\n\r\nuser-agent: ToolGate\r\nDisallow: /*private\r\n";
    let answer = move |seen: Seen| match seen.target() {
        "/robots.txt" => redirect("/rules.txt"),
        "/rules.txt" => reply::bytes(200, &[], rules),
        "/door" => redirect("/very/private"),
        _ => html("Hello"),
    };
    let (origin, tool) = (Origin::on(Protocol::Http2).reply(answer).await, reader(&gateway, json!({})).await);
    read(&tool, &at(&origin, "/open")).await.outcome("ok");
    for path in ["/private", "/door", "/%70rivate"] {
        assert!(read(&tool, &at(&origin, path)).await.failure("blocked", false).contains("robots.txt"));
    }
    let asked: Vec<_> = origin.requests().iter().map(|seen| seen.target().to_owned()).collect();
    assert_eq!(asked, ["/robots.txt", "/rules.txt", "/open", "/door"]);

    let heedless = reader(&gateway, json!({"fetch": {"allow_hosts": ["127.0.0.1"], "robots": false}})).await;
    read(&heedless, &at(&origin, "/private")).await.outcome("ok");
    let failing = Origin::on(Protocol::Http1).reply(|_| reply::bytes(503, &[], "")).await;
    assert!(read(&tool, &failing.url()).await.failure("http_error", false).contains("robots.txt answered HTTP 503"));
    let looping = Origin::on(Protocol::Http1)
        .reply(|seen| if seen.target() == "/hook" { html("Hi") } else { redirect("/robots.txt") });
    read(&tool, &looping.await.url()).await.outcome("ok");
}

#[tokio::test]
async fn its_arguments_are_fixed_and_it_can_be_previewed_tested_and_queued() {
    let (gateway, origin) = (Gateway::start().await, site(|_| html("<p>Hello")).await);
    let tool = reader(&gateway, json!({"result_fields": ["text"]})).await;
    for (change, field) in [
        (json!({"parameters": {"type": "object", "properties": {"q": {"type": "string"}}}}), "parameters"),
        (json!({"headers": {"Cookie": "a=b"}}), "headers"),
        (json!({"auth": {"type": "bearer", "token": "a-long-token"}}), "auth"),
        (json!({"fetch": {"allow_hosts": ["https://example.test/"]}}), "fetch.allow_hosts[0]"),
        (json!({"fetch": {"deny_hosts": vec!["a.test"; 201]}}), "fetch.deny_hosts"),
    ] {
        assert_eq!(faulty_field(gateway.patch(&tool.path(), change).await), field);
    }
    tool.call_with(json!({"arguments": {"url": origin.url(), "method": "POST"}}))
        .await
        .failure("invalid_arguments", false);

    let call = json!({"arguments": {"url": origin.url()}});
    let preview = gateway.post(&format!("{}/preview", tool.path()), call.clone()).await.json;
    assert_eq!([&preview["method"], &preview["url"]], ["GET", &origin.url()]);
    assert_eq!(origin.connections(), 0);
    let tested = gateway.post(&format!("{}/test", tool.path()), call.clone()).await.outcome("ok");
    tool.call_with(overlay(call, json!({"call_id": "job", "background": true}))).await.expect(202);
    let job = ended(&gateway, "job", "done", "ok").await;
    assert_eq!([&tested["result"], &job["response"]["result"]], [&json!({"text": "Hello"}); 2]);
}
