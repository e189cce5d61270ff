//! `toolgate apply`, `export` and `call`.

use super::*;
use crate::support::{ADMIN_KEY, Exit};

/// The gateway's folder, with the variables that point the commands at it.
fn shell(gateway: &Gateway) -> Site {
    gateway.site.clone().env("TOOLGATE_URL", &format!("http://{}/", gateway.addr)).env("TOOLGATE_KEY", ADMIN_KEY)
}

#[track_caller]
fn printed(exit: Exit) -> String {
    assert_eq!(exit.code, Some(0), "{exit:?}");
    exit.stdout
}

fn shop_yaml(origin: &Origin) -> String {
    let url = origin.url();
    format!(
        "integrations:
  - name: shop
    base_url: {url}
    headers: {{X-Literal: '$${{KEPT}}'}}
    auth: {{type: api_key, in: header, name: X-Key, value: 'key ${{SHOP_KEY}}'}}
tools:
  - &order
    name: get_order
    description: |
      Finds an order, and not ${{HOME}}.
      Ask first.
    kind: webhook
    integration: shop
    url: /orders
    request: {{method: GET, query: {{price: {{constant: 19.90}}}}}}
    parameters: {{type: object, properties: {{id: {{type: integer}}}}}}
  - <<: *order
    name: cancel_order
    ask_first: true
"
    )
}

#[tokio::test]
async fn a_yaml_file_is_applied_with_secrets_from_the_environment_however_it_was_saved() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (shell, yaml) = (shell(&gateway).env("SHOP_KEY", TOKEN), shop_yaml(&origin));
    shell.write("tools.yaml", &yaml);
    let tried = printed(shell.run_verbatim(&["apply", "tools.yaml", "--dry-run"]).await);
    assert!(tried.contains("+ tool get_order\n") && tried.contains("dry run"), "{tried}");
    let applied = printed(shell.run_verbatim(&["apply", "tools.yaml"]).await);
    let goes_to = format!("SHOP_KEY goes to https://{}\n", origin.addr);
    let lines =
        "+ integration shop\n+ tool get_order\n+ tool cancel_order\n3 created, 0 updated, 0 unchanged, 0 deleted.\n";
    assert_eq!(applied, goes_to + lines);

    call(&gateway, "get_order").await.outcome("ok");
    let sent = origin.last_request();
    assert_eq!((sent.header("x-key"), sent.header("x-literal")), (Some(&*format!("key {TOKEN}")), Some("${KEPT}")));
    assert_eq!(sent.target(), "/hook/orders?price=19.90");
    assert_eq!(
        gateway.get("/v1/tools/get_order").await.json["description"],
        "Finds an order, and not ${HOME}.\nAsk first.\n"
    );

    let windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    let powershell: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let exports =
        [printed(shell.run_verbatim(&["export"]).await), printed(shell.run_verbatim(&["export", "--json"]).await)];
    assert!(!exports.concat().contains("canary"));
    for same in [windows.into_bytes(), powershell].into_iter().chain(exports.map(String::into_bytes)) {
        shell.write("same.yaml", same);
        let again = printed(shell.run_verbatim(&["apply", "same.yaml", "--prune"]).await);
        assert!(again.ends_with("0 created, 0 updated, 3 unchanged, 0 deleted.\n"), "{again}");
    }
}

#[tokio::test]
async fn unset_and_own_variables_are_listed_with_the_files_other_faults() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let headers =
        json!({"A": "${UNSET}", "B": "${TOOLGATE_KEY}", "C": "${TOOL_SECRET_KEY}", "D": "${no name}", "E": "${EMPTY}"});
    let file =
        json!({"tools": [tool("a", &origin.url(), json!({"headers": headers})), tool("b", "nowhere", json!({}))]});
    let shell = shell(&gateway).env("EMPTY", "");
    shell.write("tools.json", file.to_string());
    let exit = shell.run_verbatim(&["apply", "tools.json"]).await;
    assert_eq!((exit.code, exit.stdout.as_str()), (Some(1), ""));
    for part in [
        "6 faults",
        "UNSET, which is not set",
        "TOOLGATE_KEY, and",
        "TOOL_SECRET_KEY, and",
        "headers.D",
        "EMPTY",
        "\"b\": url",
    ] {
        assert!(exit.stderr.contains(part) && !exit.stderr.contains(ADMIN_KEY), "{part}: {exit:?}");
    }
    let as_json: Value =
        serde_json::from_str(&shell.run_verbatim(&["apply", "tools.json", "--json"]).await.stdout).unwrap();
    assert_eq!(as_json["error"]["faults"][5]["field"], "tools[1].url");
    assert_eq!(export(&gateway).await["tools"], json!([]));

    for (text, complaint) in [
        ("tools:\n  - [a\n", "line 2"),
        ("a: {b: ${C}}", "needs quotes"),
        ("openapi: 3.0.0", "toolgate import"),
        ("", "not a library"),
    ] {
        shell.write("odd.yaml", text);
        assert!(shell.run_verbatim(&["apply", "odd.yaml"]).await.complaint().contains(complaint), "{text}");
    }
}

#[tokio::test]
async fn a_variable_is_shown_beside_the_origin_that_will_get_it() {
    let (gateway, origin, provider) = (Gateway::start().await, Origin::start().await, Origin::start().await);
    apply(&gateway, "", &shop_file(&origin)).await.expect(200);
    let auth = json!({"type": "oauth2_client_credentials", "token_url": provider.url(), "client_id": "a", "client_secret": "${B}"});
    let joined = tool("joined", "/a", json!({"integration": "Shop", "headers": {"X-A": "${A}"}}));
    let shell = shell(&gateway).env("A", TOKEN).env("B", TOKEN);
    shell
        .write("tools.json", json!({"tools": [joined, tool("own", &origin.url(), json!({"auth": auth}))]}).to_string());
    let text = printed(shell.run_verbatim(&["apply", "tools.json"]).await);
    assert!(
        text.starts_with(&format!("A goes to https://{}\nB goes to https://{}\n", origin.addr, provider.addr)),
        "{text}"
    );
    assert!(
        text.contains("The signing secret of own, shown only this once: whsec_") && !text.contains(TOKEN),
        "{text}"
    );
}

#[tokio::test]
async fn a_call_prints_its_answer_and_fails_unless_it_is_ok() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let shell = shell(&gateway).env("SHOP_KEY", TOKEN);
    shell.write("tools.yaml", shop_yaml(&origin));
    printed(shell.run_verbatim(&["apply", "tools.yaml"]).await);

    assert!(printed(shell.run_verbatim(&["call", "get_order", r#"{"id": 7}"#]).await).starts_with("result:"));
    assert_eq!(origin.last_request().target(), "/hook/orders?price=19.90&id=7");
    let unfit = shell.run_verbatim(&["call", "get_order", r#"{"id": "x"}"#, "--json"]).await;
    assert_eq!(
        (unfit.code, &serde_json::from_str::<Value>(&unfit.stdout).unwrap()["outcome"]),
        (Some(1), &json!("invalid_arguments"))
    );
    assert_eq!(shell.run_verbatim(&["call", "get_order", "id=7"]).await.code, Some(2));

    let asked = shell.run_verbatim(&["call", "cancel_order"]).await;
    assert!(asked.code == Some(1) && asked.stderr.contains("--yes") && origin.requests().len() == 1, "{asked:?}");
    printed(shell.run_verbatim(&["call", "cancel_order", "--yes"]).await);
    assert_eq!(origin.requests().len(), 2);
    let wrong_key = shell.env("TOOLGATE_KEY", "tg_wrong").run_verbatim(&["call", "get_order"]).await;
    assert!(wrong_key.complaint().contains("key is not valid"), "{wrong_key:?}");
}

#[tokio::test]
async fn the_commands_find_a_dev_gateway_in_their_folder_only_while_it_runs() {
    let site = Site::bare().await;
    let gateway = site.start_with(&["--dev"]).await;
    assert!(
        printed(site.run_verbatim(&["call", "echo", r#"{"message": "hi"}"#]).await)
            .contains("signature_verified: true")
    );
    let other = site.clone().env("TOOLGATE_URL", &format!("http://{}", gateway.addr));
    assert!(other.run_verbatim(&["export"]).await.complaint().contains("TOOLGATE_KEY"));

    gateway.stop("KILL").await;
    let exit = site.run_verbatim(&["export"]).await;
    assert!(exit.code == Some(2) && exit.complaint().contains("serve --dev"), "{exit:?}");
}

#[tokio::test]
async fn a_secret_for_discovery_is_shown_beside_the_server_that_will_say_where_it_goes() {
    let (gateway, server) = (Gateway::start().await, Origin::start().await);
    let auth = json!({"type": "oauth2_user", "discover": true, "client_id": "a", "client_secret": "${A}"});
    let file = json!({"integrations": [{"name": "docs", "protocol": "mcp", "base_url": server.url(), "auth": auth}]});
    let shell = shell(&gateway).env("A", TOKEN);
    shell.write("tools.json", file.to_string());
    let text = printed(shell.run_verbatim(&["apply", "tools.json"]).await);
    assert!(
        text.starts_with(&format!("A goes to the authorisation server that https://{} names\n", server.addr)),
        "{text}"
    );
}

#[tokio::test]
async fn a_client_id_is_shown_beside_both_of_its_origins_and_a_variable_outside_a_secret_is_not_read() {
    let (gateway, token, consent) = (Gateway::start().await, Origin::start().await, Origin::start().await);
    let auth = json!({"type": "oauth2_user", "token_url": token.url(), "authorize_url": consent.url(), "client_id": "${A}", "scope": "${A}"});
    let shell = shell(&gateway).env("A", "client");
    shell.write(
        "tools.json",
        json!({"integrations": [{"name": "shop", "base_url": token.url(), "auth": auth}]}).to_string(),
    );
    let exit = shell.run_verbatim(&["apply", "tools.json"]).await;
    assert!(exit.stderr.contains("auth.scope is no secret"), "{exit:?}");
    assert!(
        printed(exit).starts_with(&format!("A goes to https://{}\nA goes to https://{}\n", token.addr, consent.addr))
    );
    assert_eq!(export(&gateway).await["integrations"][0]["auth"]["scope"], "${A}");
}
