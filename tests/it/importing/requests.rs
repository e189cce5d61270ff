//! What an imported tool sends.

use super::*;

const JSON: &str = "application/json";

fn parameter(name: &str, place: &str, schema: Value, more: Value) -> Value {
    let mut parameter = json!({"name": name, "in": place, "schema": schema});
    parameter.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    parameter
}

fn decoded(sent: &Seen) -> String {
    percent_encoding::percent_decode_str(sent.target()).decode_utf8().unwrap().into()
}

#[tokio::test]
async fn each_style_is_written_as_the_document_says() {
    let list = json!({"type": "array", "items": {"type": "integer"}});
    let object = json!({"type": "object", "properties": {"low": {"type": "integer"}}});
    let parameters = json!([
        parameter("ids", "path", list.clone(), json!({})),
        parameter("dot", "path", json!({"type": "string"}), json!({"style": "label"})),
        parameter("m", "path", json!({"type": "string"}), json!({"style": "matrix"})),
        parameter("a", "query", list.clone(), json!({})),
        parameter("b", "query", list.clone(), json!({"explode": false})),
        parameter("c", "query", list.clone(), json!({"style": "spaceDelimited"})),
        parameter("d", "query", list.clone(), json!({"style": "pipeDelimited", "explode": false})),
        parameter("e", "query", object.clone(), json!({"style": "deepObject"})),
        parameter("spread", "query", object, json!({})),
        {"name": "j", "in": "query", "content": {JSON: {"schema": list}}},
        parameter("", "header", json!({}), json!({})),
        parameter("X-Ids", "header", list.clone(), json!({})),
    ]);
    let shop = Shop::of(
        &document(json!({"/x/{ids}/{dot}{m}": {"get": {"operationId": "x", "parameters": parameters}}}), json!({})),
        &[],
    )
    .await;
    let two = json!([1, 2]);
    let arguments = json!({"ids": "1,2", "dot": "d", "m": "n", "a": two, "b": two, "c": two, "d": two, "e": {"low": 3}, "low": 4, "j": two, "X-Ids": "5,6"});
    let sent = shop.sent("x", arguments).await;
    assert_eq!(decoded(&sent), "/x/1,2/.d;m=n?b=1,2&c=1 2&d=1|2&e[low]=3&j=[1,2]&a=1&a=2&low=4");
    assert_eq!(sent.header("x-ids"), Some("5,6"));

    let nulls = json!({"ids": "1", "dot": "d", "m": "n", "a": null, "b": null, "e": null, "j": null, "X-Ids": null});
    let sent = shop.sent("x", nulls).await;
    assert_eq!((sent.target(), sent.header("x-ids")), ("/x/1/.d;m=n", None));
    shop.assert_refuses("x", json!({"ids": "1", "dot": "d", "m": "n", "undeclared": 1})).await;
}

#[tokio::test]
async fn swaggers_collections_forms_and_bodies_are_read_too() {
    let list = |name: &str, place: &str, format: Value| json!({"name": name, "in": place, "type": "array", "items": {"type": "string"}, "collectionFormat": format});
    let parameters = json!([list("a", "query", Value::Null), list("b", "formData", json!("multi")),
        {"name": "note", "in": "formData", "type": "string", "required": true}, {"name": "photo", "in": "formData", "type": "file"}]);
    let body = json!([{"name": "order", "in": "body", "schema": {"$ref": "#/definitions/Order"}}]);
    let api = json!({"swagger": "2.0", "consumes": ["application/xml", JSON],
        "definitions": {"Order": {"properties": {"sku": {"type": "string", "x-nullable": true}}}},
        "paths": {"/form": {"post": {"parameters": parameters}}, "/body": {"put": {"parameters": body}}}});
    let shop = Shop::of(&api, &[]).await;
    assert_eq!(shop.arguments("post_form"), ["a", "b", "note"]);
    let sent = shop.sent("post_form", json!({"a": ["x", "y"], "b": ["x", "y"], "note": "a b"})).await;
    assert_eq!((sent.target(), sent.text()), ("/form?a=x,y", "b=x&b=y&note=a%20b"));
    assert_eq!(shop.sent("put_body", json!({"sku": null})).await.text(), r#"{"sku":null}"#);
}

#[tokio::test]
async fn every_kind_of_body_arrives_whole() {
    let text = json!({"type": "string"});
    let fields = json!({"type": "object", "properties": {"note": text, "tags": {"type": "array", "items": text},
        "scan": {"type": "string", "format": "binary"}}});
    let mut form = posting("form", "application/x-www-form-urlencoded", fields.clone());
    form["post"]["requestBody"]["content"]["application/x-www-form-urlencoded"]["encoding"] =
        json!({"tags": {"style": "deepObject"}});
    let paths = json!({
        "/all": posting("all", JSON, json!({"allOf": [reference("Card"), {"properties": {"cvc": text}, "required": ["cvc"]}]})),
        "/one": posting("one", JSON, json!({"oneOf": [reference("Card"), {"type": "object", "required": ["iban"]}]})),
        "/list": posting("list", JSON, json!({"type": "array", "items": reference("Card")})),
        "/free": posting("free", "application/merge-patch+json", json!({"type": "object"})),
        "/form": form,
        "/parts": posting("parts", "multipart/form-data", fields),
        "/xml": posting("xml", "application/xml; utf-8", reference("Card")),
        "/none": {"post": {"operationId": "none"}},
    });
    let shop = Shop::of(
        &with_schemas(paths, json!({"Card": {"type": "object", "properties": {"pan": text}, "required": ["pan"]}})),
        &[],
    )
    .await;
    let card = json!({"pan": "4242", "cvc": "1"});
    assert_eq!(shop.sent("all", card.clone()).await.json(), card);
    shop.assert_refuses("all", json!({"cvc": "1"})).await;
    assert_eq!(shop.sent("one", json!({"body": {"iban": "DE1"}})).await.json(), json!({"iban": "DE1"}));
    shop.assert_refuses("one", json!({"body": {"iban": "DE1", "pan": "4242"}})).await;
    shop.assert_refuses("one", json!({})).await;
    assert_eq!(shop.sent("list", json!({"body": [card]})).await.json(), json!([card]));
    let sent = shop.sent("free", json!({"body": {"any": 1}})).await;
    assert_eq!((sent.header("content-type"), sent.json()), (Some("application/merge-patch+json"), json!({"any": 1})));

    assert!(shop.gateway.get("/v1/library").await.text.contains("application/merge-patch+json"));

    assert_eq!(shop.sent("form", json!({"note": "n", "tags": ["t"]})).await.text(), "tags%5B0%5D=t&note=n");
    assert_eq!(shop.arguments("parts"), ["note", "tags"]);
    let sent = shop.sent("parts", json!({"note": "n"})).await;
    assert!(sent.header("content-type").unwrap().starts_with("multipart/form-data; boundary="));
    assert!(sent.text().contains("name=\"note\"\r\n\r\nn\r\n"));
    let sent = shop.sent("xml", json!({"body": "<card/>"})).await;
    assert_eq!((sent.header("content-type"), sent.text()), (Some("application/xml"), "<card/>"));
    let sent = shop.sent("none", json!({})).await;
    assert_eq!((sent.header("content-type"), sent.header("content-length"), sent.text()), (None, Some("0"), ""));
}

#[tokio::test]
async fn names_that_collide_or_are_illegal_are_renamed_and_sent_as_they_were() {
    let text = json!({"type": "string"});
    let mut item =
        posting("edit", JSON, json!({"properties": {"id": text, "ID": text, "@type": text, "filter_state": text}}));
    let in_query =
        ["id", "filter[state]", "Date<", "Date>"].map(|name| parameter(name, "query", text.clone(), json!({})));
    item["parameters"] = json!(in_query);
    let shop = Shop::of(&document(json!({"/orders/{id}/{+rest}#edit": item}), json!({})), &[]).await;
    let names =
        ["id", "rest", "query_id", "query_filter_state", "Date_lt", "Date_gt", "body_id", "ID", "type", "filter_state"];
    assert_eq!(shop.arguments("edit"), names);
    let sent =
        shop.sent("edit", names.iter().enumerate().map(|(index, name)| (*name, index.to_string())).collect()).await;
    assert_eq!(decoded(&sent), "/orders/0/1?id=2&filter[state]=3&Date<=4&Date>=5");
    assert_eq!(sent.json(), json!({"id": "6", "ID": "7", "@type": "8", "filter_state": "9"}));
}

#[tokio::test]
async fn a_variable_is_the_runtimes_wherever_the_parameter_is() {
    let owned = json!({"type": "object", "properties": {"customer": {"type": "string"}, "sku": {"type": "string"}}, "required": ["customer"]});
    let mut spread = posting("spread", JSON, owned.clone());
    spread["parameters"] = json!([parameter("X-Shop", "header", json!({"type": "string"}), json!({}))]);
    let other = json!({"type": "object", "required": ["customer", "gift"]});
    let paths = json!({"/c/{customer}": spread, "/whole": posting("whole", JSON, json!({"anyOf": [owned, other]}))});
    let shop = Shop::of(&document(paths, json!({})), &["--variable", "customer", "--variable", "x-shop"]).await;
    assert_eq!(shop.arguments("spread"), ["sku"]);
    let call = async |tool: &str, arguments: Value| {
        shop.gateway
            .post("/v1/calls", json!({"tool": tool, "arguments": arguments, "variables": {"customer": "c42"}}))
            .await
    };
    call("spread", json!({"sku": "a"})).await.outcome("ok");
    let sent = shop.origin.last_request();
    assert_eq!(
        (sent.target(), sent.json(), sent.header("x-shop")),
        ("/c/c42", json!({"customer": "c42", "sku": "a"}), None)
    );
    call("spread", json!({"customer": "c1"})).await.outcome("invalid_arguments");
    call("whole", json!({"body": {"gift": true, "customer": "c1"}})).await.outcome("ok");
    assert_eq!(shop.origin.last_request().json(), json!({"gift": true, "customer": "c42"}));
    shop.assert_refuses("whole", json!({"body": {"sku": "a"}})).await;
}

#[tokio::test]
async fn a_variable_that_a_mapping_cannot_reach_is_never_passed_over_in_silence() {
    let owned = json!({"type": "object", "properties": {"tenant": {"type": "string"}}});
    let paths = json!({"/{tenant}": {"get": {}}, "/list": posting("list", JSON, json!({"type": "array", "items": owned})),
        "/spread": {"get": {"parameters": [parameter("tenant", "query", json!({"properties": {"id": {}}}), json!({}))]}}});
    let exit = run(document(paths, json!({})).to_string(), &["--variable", "tenant"]).await;
    assert!(exit.stderr.contains("The tool list still lets the model set \"tenant\""), "{exit:?}");
    assert!(exit.stderr.contains("Skipped GET /spread: Its parameter \"tenant\""), "{exit:?}");
}

#[tokio::test]
async fn placeholders_are_read_in_the_syntax_of_each_framework() {
    let in_path =
        |name: &str, schema: Value| json!({"get": {"parameters": [parameter(name, "path", schema, json!({}))]}});
    let (id, book) = (in_path("id", json!({})), json!({"type": "string", "pattern": "^shelves/[^/]+/books/[^/]+$"}));
    let paths = json!({"/a/:id.json": id, "/b/{id:[0-9]{3}}/:keep": id, "/c?v=1&key={id}": id, "/d/{id}{?q}": id,
        "/e/{name=shelves/*}:lend": in_path("name", json!({})), "/f/{+name}": in_path("name", book)});
    let shop = Shop::of(&document(paths, json!({"x-ms-paths": {"/g?comp=list": {"get": {}}}})), &[]).await;
    let mut targets = Vec::new();
    for name in each(&shop.file["tools"], "name") {
        let arguments = shop.arguments(name).into_iter().map(|argument| (argument, "7")).collect();
        targets.push(shop.sent(name, arguments).await.target().to_owned());
    }
    let expected = [
        "/a/7.json",
        "/b/7/:keep",
        "/c?v=1&key=7",
        "/d/7",
        "/e/shelves/7:lend",
        "/f/shelves/7/books/7",
        "/g?comp=list",
    ];
    assert_eq!(targets, expected);
}
