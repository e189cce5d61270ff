//! Which operations become tools, under which names, and at which servers.

use super::*;

fn named(ids: &[&str]) -> Value {
    let paths =
        ids.iter().enumerate().map(|(index, id)| (format!("/p{index}/{{id}}"), json!({"get": {"operationId": id}})));
    document(paths.collect(), json!({}))
}

#[tokio::test]
async fn names_are_legal_unique_and_do_not_depend_on_what_is_chosen() {
    let long = "aVeryLongName".repeat(9);
    let ids = [
        "getHTTPStatus",
        "get-http.status",
        "v2.listItems",
        "",
        "2fa",
        "tl_x",
        "search_knowledge",
        "Zrušit",
        &long,
        &long,
    ];
    let file = import(&named(&ids), &[]).await;
    let names = each(&file["tools"], "name");
    assert_eq!(names[0], "get_http_status");
    assert_eq!(names[2..8], ["v2_list_items", "get_p3_id", "tool_2fa", "tool_tl_x", "tool_search_knowledge", "zrusit"]);
    assert!(names[1].starts_with("get_http_status_") && names[8] != names[9] && names[9].len() <= 64, "{names:?}");
    assert_eq!(
        each(&import(&named(&ids), &["--only", "/p1/*", "--only", "GET /p9*"]).await["tools"], "name"),
        [names[1], names[9]]
    );
    assert_eq!(
        each(&import(&named(&ids[..1]), &["--prefix", "Shop"]).await["tools"], "name"),
        ["shop_get_http_status"]
    );
}

#[tokio::test]
async fn tags_and_globs_choose_and_one_that_matches_nothing_is_an_error() {
    let operation = |id: &str, tag: &str| json!({"operationId": id, "tags": [tag]});
    let paths = json!({"/orders": {"get": operation("listOrders", "Orders"), "delete": operation("dropOrders", "Orders")},
                       "/users": {"get": operation("listUsers", "Users"), "head": {}}});
    let api = document(paths, json!({}));
    let file = import(&api, &["--tag", " orders"]).await;
    assert_eq!((each(&file["tools"], "name"), &file["skipped"]), (vec!["list_orders", "drop_orders"], &json!([])));
    assert_eq!(
        (&file["tools"][0]["delivery"], &file["tools"][0]["result_headers"]),
        (&json!("idempotent"), &json!(["Link"]))
    );
    assert_eq!((&file["tools"][0]["ask_first"], &file["tools"][1]["ask_first"]), (&Value::Null, &json!(true)));
    assert_eq!(each(&import(&api, &["--only", "list*", "--tag", "users"]).await["tools"], "name"), ["list_users"]);
    for flag in ["--tag", "--only", "--variable"] {
        let exit = run(api.to_string(), &[flag, "typo"]).await;
        assert!(exit.code == Some(1) && exit.stdout.is_empty() && exit.complaint().contains(&flag[2..]), "{exit:?}");
    }
}

#[tokio::test]
async fn each_server_gets_an_integration_and_each_origin_its_own_variables() {
    let at = |url: &str| json!([{"url": url}]);
    let variables = json!({"region": {"default": "eu"}, "version": {"enum": [2]}});
    let top = json!({"servers": [{"url": "http://localhost"}, {"url": "https://{region}.shop.example/v{version}/", "variables": variables}],
        "security": [{"key": []}], "components": {"securitySchemes": {"key": {"type": "http", "scheme": "Bearer"}}}});
    let paths = json!({"/a": {"get": {}}, "/b": {"servers": at("https://files.example"), "get": {}, "put": {"servers": at("/v3")}},
                       "/c": {"get": {"servers": at("https://eu.shop.example/v2")}}});
    let api = document(paths, top);
    let file = import(&api, &[]).await;
    let urls = ["https://eu.shop.example/v2", "https://files.example", "https://eu.shop.example/v3"];
    assert_eq!(each(&file["integrations"], "base_url"), urls);
    assert_eq!(each(&file["tools"], "integration"), ["shop", "shop_2", "shop_3", "shop"]);
    assert_eq!(each(&file["tools"], "url"), ["/a", "/b", "/b", "/c"]);
    let tokens: Vec<_> = file["integrations"].as_array().unwrap().iter().map(|one| &one["auth"]["token"]).collect();
    assert_eq!(json!(tokens), json!(["${SHOP_TOKEN}", "${SHOP_2_TOKEN}", "${SHOP_TOKEN}"]));
    assert_eq!(each(&import(&api, &["--only", "get_b"]).await["integrations"], "name"), ["shop_2"]);
}

#[tokio::test]
async fn a_missing_server_is_left_to_fill_in() {
    let swagger = |top: Value| {
        Value::from_iter(
            top.as_object()
                .unwrap()
                .clone()
                .into_iter()
                .chain([("swagger".into(), json!("2.0")), ("paths".into(), json!({"/a": {"get": {}}}))]),
        )
    };
    let whole = swagger(json!({"host": "shop.example:8443", "basePath": "/api/", "schemes": ["http", "https"]}));
    assert_eq!(import(&whole, &[]).await["integrations"][0]["base_url"], "https://shop.example:8443/api");

    let partial = swagger(json!({"basePath": "/api"}));
    let exit = run(partial.to_string(), &[]).await;
    assert!(
        exit.code == Some(0) && exit.stdout.contains("# Fill in the base_url") && exit.stderr.contains("Fill in"),
        "{exit:?}"
    );
    let gateway = Gateway::start().await;
    let refusal = apply(&gateway, "", &import(&partial, &[]).await).await.refusal(422, "invalid_tool_url");
    assert_eq!(refusal["field"], "integrations[0].base_url");
    let given = import(&partial, &["--base-url", "https://forge.example/api"]).await;
    assert_eq!(given["integrations"][0]["base_url"], "https://forge.example/api");
}

#[tokio::test]
async fn the_route_gives_what_the_command_does_and_saves_nothing() {
    let (gateway, api) = (Gateway::start().await, named(&["a", "b", "c"]));
    let answer =
        gateway.post("/v1/import/openapi?integration=Shop&only=a&only=c&variable=id", api.clone()).await.expect(200);
    assert_eq!(answer.json, import(&api, &["--only", "a", "--only", "c", "--variable", "id"]).await);
    let as_yaml =
        gateway.post_raw("/v1/import/openapi?integration=shop", "openapi: 3.1.0\npaths: {/a: {get: {}}}").await;
    assert_eq!(each(&as_yaml.expect(200).json["tools"], "name"), ["get_a"]);
    assert_eq!(gateway.post("/v1/import/openapi", api).await.refusal(422, "validation")["field"], "integration");
    assert_eq!(gateway.get("/v1/tools").await.json["data"], json!([]));
}
