//! One odd operation is skipped, and a file that cannot be imported gets an error with its place.

use super::*;

#[tokio::test]
async fn each_odd_operation_is_skipped_with_its_reason_and_the_rest_saves() {
    let taking = |parameter: Value| json!({"get": {"parameters": [parameter]}});
    let origin = Origin::start().await;
    let file =
        json!({"type": "object", "required": ["scan"], "properties": {"scan": {"type": "string", "format": "binary"}}});
    let odd = [
        (json!({"head": {}}), "HEAD"),
        (json!({"get": 7}), "not an object"),
        (json!({"get": {"parameters": {}}}), "not a list"),
        (json!({"$ref": "other.yaml"}), "other.yaml"),
        (taking(json!({"$ref": format!("{}#/p", origin.url())})), "outside the document"),
        (taking(json!({"name": "a", "in": "query", "schema": reference("Missing")})), "Missing"),
        (taking(json!({"name": "a", "in": "query", "schema": reference("Ping")})), "without end"),
        (taking(json!({"name": "a", "in": "orbit"})), "orbit"),
        (taking(json!({"name": "sid", "in": "cookie", "required": true})), "cookie"),
        (json!({"get": posting("g", "application/json", json!({"type": "array"}))["post"]}), "GET"),
        (posting("f", "multipart/form-data", file), "file"),
        (posting("p", "image/png", json!({})), "image/png"),
    ];
    let paths = odd.iter().enumerate().map(|(index, (item, _))| (format!("/odd{index}"), item.clone()));
    let paths =
        paths.chain([("/../up\n# x".into(), json!({"get": {}})), ("/fine".into(), json!({"get": {}, "x-note": 1}))]);
    let api = with_schemas(paths.collect(), json!({"Ping": reference("Pong"), "Pong": reference("Ping")}));
    let imported = import(&api, &["--base-url", &origin.url()]).await;
    assert_eq!(each(&imported["tools"], "name"), ["get_fine"]);
    let skipped = imported["skipped"].as_array().unwrap();
    assert_eq!(skipped.len(), odd.len() + 1);
    for (index, (_, cause)) in odd.iter().enumerate() {
        let own = skipped
            .iter()
            .find(|one| one["operation"].as_str().unwrap().split(' ').any(|word| word == format!("/odd{index}")));
        assert!(own.unwrap()["reason"].as_str().unwrap().contains(cause), "{own:?}");
    }
    let gateway = Gateway::start().await;
    apply(&gateway, "", &imported).await.expect(200);
    assert_eq!(origin.connections(), 0);

    let printed = run(api.to_string(), &[]).await;
    assert_eq!(printed.stdout.lines().filter(|line| line.starts_with("# Skipped")).count(), skipped.len());
    assert!(
        printed.stdout.contains("GET /../up # x") && printed.stderr.ends_with("Imported 1 tool, and skipped 13.\n"),
        "{printed:?}"
    );
}

#[tokio::test]
async fn a_file_that_cannot_be_imported_is_an_error_that_names_the_cause() {
    let aliases = (0..40).map(|level| format!("a{0}: &a{0} [*a{level}, *a{level}]\n", level + 1));
    for (text, cause) in [
        ("<html></html>".to_owned(), "no field openapi or swagger"),
        ("openapi: 4.0.0".to_owned(), "\"4.0.0\""),
        ("openapi: 3.0.0\npaths: []".to_owned(), "paths must be an object"),
        ("openapi: 3.0.0\npaths:\n  /a: {get: ]".to_owned(), "line 3"),
        ("{\"openapi\": \"3.0.0\",\n\"paths\" {}}".to_owned(), "line 2"),
        (format!("openapi: 3.0.0\na0: &a0 x\n{}", String::from_iter(aliases)), "column"),
        ("[".repeat(100_000), "line 1"),
        (" ".repeat((32 << 20) + 1), "32 MiB"),
    ] {
        let exit = run(&text, &[]).await;
        assert!(
            exit.code == Some(1) && exit.stdout.is_empty() && exit.complaint().contains(cause),
            "{cause}: {exit:?}"
        );
    }
}

#[tokio::test]
async fn references_that_would_expand_without_end_do_not() {
    let doubling = (0..200).map(|level| (format!("s{level}"), json!({"properties": {"a": reference(&format!("s{}", level + 1)), "b": reference(&format!("s{}", level + 1))}})));
    let schemas = doubling.chain([("s200".into(), json!({"type": "string"}))]).collect();
    let shop =
        Shop::of(&with_schemas(json!({"/x": posting("x", "application/json", reference("s0"))}), schemas), &[]).await;
    shop.sent("x", json!({"a": {"b": {}}})).await;
    shop.assert_refuses("x", json!({"a": {"b": 1}})).await;

    // Each use of it reads 4 MB, and each operation uses it 20 times.
    let uses = json!({"properties": Value::from_iter((0..20).map(|number| (format!("p{number}"), reference("Long"))))});
    let paths = (0..100).map(|number| (format!("/x{number}"), posting("", "application/json", uses.clone())));
    let exit =
        run(with_schemas(paths.collect(), json!({"Long": {"title": "x".repeat(4 << 20)}})).to_string(), &[]).await;
    assert!(exit.code == Some(1) && exit.complaint().contains("expand too far: by POST /x"), "{exit:?}");
}

#[tokio::test]
async fn the_printed_file_is_the_same_however_the_document_was_saved() {
    let yaml = "openapi: 3.0.0\npaths:\n  /a:\n    get:\n      description: |\n        One.\n        Two.\n      responses: {200: {}}\n";
    let as_json = json!({"openapi": "3.0.0", "paths": {"/a": {"get": {"description": "One.\nTwo.\n"}}}});
    let plain = run(yaml, &[]).await.stdout;
    assert!(plain.contains("    description: |-\n      One.\n      Two.\n"), "{plain}");
    for text in [yaml.to_owned(), format!("{as_json:#}")] {
        assert_eq!(run(format!("\u{feff}{}", text.replace('\n', "\r\n")), &[]).await.stdout, plain);
    }
}
