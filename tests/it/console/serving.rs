//! The console's files, and turning it off.

use super::*;

#[tokio::test]
async fn every_page_has_a_policy_without_unsafe() {
    let gateway = Gateway::start().await;
    let stranger = gateway.with_key(None);
    for path in ["/", "/console", "/console/", "/console/tools/tl_1/edit", "/docs"] {
        // The client follows the redirect from `/`.
        let page = stranger.get(path).await.expect(200);
        let policy = page.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.contains("default-src 'self'") && policy.contains("frame-ancestors 'none'"), "{path}: {policy}");
        assert!(!policy.contains("unsafe-") && page.text.starts_with("<!doctype html>"), "{path}: {policy}");
    }
}

#[tokio::test]
async fn only_this_releases_files_may_be_cached() {
    let gateway = Gateway::start().await;
    let page = gateway.get("/console").await;
    let script = page.text.split('"').find(|part| part.ends_with("/main.js")).unwrap();
    assert_eq!(page.headers["cache-control"], "no-cache");
    assert_eq!(gateway.get(script).await.expect(200).headers["cache-control"], "max-age=31536000, immutable");
    assert_eq!(gateway.get("/console/assets/older/main.js").await.expect(200).headers["cache-control"], "no-store");
    gateway.get(&script.replace("main", "missing")).await.refusal(404, "not_found");
}

#[tokio::test]
async fn turned_off_it_has_no_page_no_session_and_no_link() {
    let gateway = Site::new().await.set("console.enabled", false).start().await;
    for path in ["/", "/console", "/console/assets/any/main.js", "/console/api/v1/tools"] {
        gateway.get(path).await.refusal(404, "not_found");
    }
    sign_in(&gateway, "/session", ADMIN_KEY).await.refusal(404, "not_found");
    let refusal = gateway.post("/v1/console-links", json!({"scopes": ["agent"]})).await.refusal(404, "not_found");
    assert!(refusal["message"].as_str().unwrap().contains("console.enabled"));
    gateway.get("/docs").await.expect(200);
}

#[tokio::test]
async fn a_public_url_that_is_no_origin_is_refused() {
    for url in ["tools.example", "https://tools.example/console", "ftp://tools.example"] {
        let exit = Site::new().await.set("console.public_url", url).run(&["check-config"]).await;
        assert!(exit.code != Some(0) && exit.stderr.contains("console.public_url"), "{url}: {}", exit.stderr);
    }
}
