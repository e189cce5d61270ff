//! Security schemes become an integration's `auth`, and credentials are never the model's.

use super::*;

fn secured(schemes: Value, security: Value, parameters: Value) -> Value {
    let paths = json!({"/x": {"get": {"operationId": "x", "parameters": parameters}}});
    document(paths, json!({"security": security, "components": {"securitySchemes": schemes}}))
}

fn key(place: &str, name: &str) -> Value {
    json!({"type": "apiKey", "in": place, "name": name})
}

#[tokio::test]
async fn each_scheme_becomes_the_auth_that_sends_it() {
    let flows = |flows: Value| json!({"type": "oauth2", "flows": flows});
    let client = |more: Value| {
        let mut auth = json!({"client_id": "${SHOP_CLIENT_ID}", "client_secret": "${SHOP_CLIENT_SECRET}", "scope": "read",
            "token_url": "https://shop.example/token"});
        auth.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        auth
    };
    let api_key =
        |place: &str, name: &str, value: &str| json!({"type": "api_key", "in": place, "name": name, "value": value});
    let (bearer, consent) = (json!({"type": "bearer", "token": "${SHOP_TOKEN}"}), "https://login.example/consent");
    for (scheme, auth) in [
        (json!({"type": "http", "scheme": "bearer"}), bearer.clone()),
        (json!({"type": "openIdConnect"}), bearer.clone()),
        (flows(json!({"implicit": {"authorizationUrl": consent}})), bearer),
        (
            json!({"type": "http", "scheme": "basic"}),
            json!({"type": "basic", "username": "${SHOP_USERNAME}", "password": "${SHOP_PASSWORD}"}),
        ),
        (key("header", "X-Key"), api_key("header", "X-Key", "${SHOP_API_KEY}")),
        (key("query", "key"), api_key("query", "key", "${SHOP_API_KEY}")),
        (key("cookie", "sid"), api_key("header", "Cookie", "sid=${SHOP_API_KEY}")),
        (key("cookie", "${HOME}"), Value::Null),
        (
            flows(json!({"clientCredentials": {"tokenUrl": "/token"}})),
            client(json!({"type": "oauth2_client_credentials"})),
        ),
        (
            json!({"type": "oauth2", "flow": "accessCode", "authorizationUrl": consent, "tokenUrl": "https://shop.example/token"}),
            client(json!({"type": "oauth2_user", "authorize_url": consent})),
        ),
    ] {
        let file = import(&secured(json!({"HOME": scheme}), json!([{"HOME": ["read"]}]), json!([])), &[]).await;
        assert_eq!(file["integrations"][0]["auth"], auth);
    }
}

#[tokio::test]
async fn keys_that_are_needed_together_are_all_sent_and_none_is_an_argument() {
    let schemes = json!({"a": key("query", "key"), "b": key("header", "X-App"), "unused": key("query", "sudo")});
    let declared = [
        ("query", "key"),
        ("query", "Sudo"),
        ("header", "x-app"),
        ("header", "Authorization"),
        ("header", "Host"),
        ("header", "Content-Type"),
        ("header", "Idempotency-Key"),
        ("query", "token"),
        ("header", "If-Match"),
    ];
    let parameters = declared.map(|(place, name)| json!({"name": name, "in": place, "schema": {"type": "string"}}));
    let shop = Shop::of(&secured(schemes, json!([{"a": [], "b": []}]), json!(parameters)), &[]).await;
    assert_eq!(shop.arguments("x"), ["token", "If-Match"]);
    let sent = shop.sent("x", json!({"token": "page2"})).await;
    assert_eq!(
        (sent.target(), sent.header("x-app")),
        ("/x?token=page2&key=%24%7BSHOP_API_KEY%7D", Some("${SHOP_API_KEY_2}"))
    );
}

#[tokio::test]
async fn a_credential_that_is_declared_only_as_a_parameter_becomes_the_auth() {
    let file =
        import(&secured(json!({}), json!([]), json!([{"name": "X-API-Key", "in": "header", "required": true}])), &[])
            .await;
    assert_eq!(file["integrations"][0]["auth"]["name"], "X-API-Key");
    assert_eq!(file["tools"][0]["parameters"]["properties"], json!({}));
}

#[tokio::test]
async fn the_scheme_that_serves_most_is_chosen_and_the_rest_is_noted() {
    let needing = |name: &str| json!({"get": {"security": [{name: []}]}});
    let schemes = json!({"admin": {"type": "http", "scheme": "bearer"}, "user": key("header", "X-Key")});
    let api = document(
        json!({"/a": needing("admin"), "/b": needing("user"), "/c": needing("user")}),
        json!({"components": {"securitySchemes": schemes}}),
    );
    let exit = run(api.to_string(), &[]).await;
    assert!(exit.stdout.contains("name: X-Key") && exit.stderr.contains("and 1 may be refused"), "{exit:?}");
    assert_eq!(import(&api, &["--only", "/a"]).await["integrations"][0]["auth"]["type"], "bearer");
}
