//! `Accept` and `Origin`.

use super::*;
use crate::support::Site;

#[tokio::test]
async fn a_client_that_accepts_json_is_served() {
    let gateway = Gateway::start().await;
    for (accept, status) in [
        ("application/json", 200),
        ("*/*", 200),
        ("text/html, Application/* ;q=0.5", 200),
        ("application/json, text/event-stream", 200),
        ("text/html", 406),
    ] {
        let reply = Client::new(&gateway).with("accept", accept).request("tools/list", json!({})).await.expect(status);
        assert_eq!(reply.json["result"]["tools"] == json!([]), status == 200);
    }
}

#[tokio::test]
async fn any_origin_but_the_listed_ones_is_refused() {
    let from =
        async |gateway: &Gateway, origin| Client::new(gateway).with("origin", origin).request("ping", json!({})).await;
    from(&Gateway::start().await, "https://any.example").await.expect(200);

    let listed = vec![" HTTPS://App.example:443/ ", "http://localhost:5173", "tauri://localhost"];
    let gateway = Site::new().await.set("server.allowed_origins", listed).start().await;
    Client::new(&gateway).request("ping", json!({})).await.expect(200);
    for origin in ["https://app.example", "http://localhost:5173", "tauri://localhost"] {
        from(&gateway, origin).await.expect(200);
    }
    for origin in ["http://app.example", "https://app.example:8443", "https://app.example.evil.test", "null", ""] {
        assert_eq!(error(&from(&gateway, origin).await.expect(403), -32600)["code"], "forbidden");
    }
}

#[tokio::test]
async fn a_listed_origin_must_be_only_an_origin() {
    for origin in
        ["app.example", "*", "null", "https://*.example", "https://app.example/mcp", "https://ann@app.example"]
    {
        let exit = Site::new().await.set("server.allowed_origins", vec![origin]).run(&["serve"]).await;
        assert!(exit.stderr.contains("server.allowed_origins") && exit.stderr.contains(origin), "{}", exit.stderr);
    }
}
