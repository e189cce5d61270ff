//! Saving rules and rate limits, one by one and in a library file.

use super::*;

const URL: &str = "https://127.0.0.1:8443/";

#[tokio::test]
async fn a_fault_names_its_field_and_its_position() {
    let gateway = Gateway::start().await;
    let limit = |calls, per_secs, by| json!({"rate_limits": [{"calls": calls, "per_secs": per_secs, "by": by}]});
    let deep = format!("{}true{}", "(".repeat(500), ")".repeat(500));
    for (fields, field, words) in [
        (json!({"rules": [ask("true"), ask("arguments.amount >")]}), "rules[1].when", "line 1, column 19"),
        (json!({"rules": [ask("args.amount > 1")]}), "rules[0].when", "line 1, column 1"),
        (json!({"rules": [ask(&deep)]}), "rules[0].when", "32 levels deep at line 1"),
        (json!({"rules": [ask(&"1+".repeat(100_000))]}), "rules[0].when", "2000 characters"),
        (json!({"rules": [{"when": "true", "action": "allow"}]}), "rules[0].action", "deny"),
        (json!({"rules": [deny("true", &"m".repeat(501))]}), "rules[0].message", "500"),
        (json!({"rules": vec![ask("true"); 33]}), "rules", "at most 32"),
        (limit(0, 1, "all"), "rate_limits[0].calls", "from 1"),
        (limit(1, -1, "all"), "rate_limits[0].per_secs", "from 1"),
        (limit(1, 1, "agent"), "rate_limits[0].by", "end_user"),
    ] {
        let integration = overlay(json!({"name": "shop", "base_url": URL}), fields.clone());
        for (path, body) in [("/v1/tools", tool_body(URL, refund(fields))), ("/v1/integrations", integration)] {
            let error = gateway.post(path, body).await.refusal(422, "validation");
            assert!(error["field"] == field && error["message"].as_str().unwrap().contains(words), "{error}");
        }
    }
}

#[tokio::test]
async fn no_write_leaves_a_rule_reading_an_optional_argument_untested() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let (reads_to, reads_amount) =
        (json!({"rules": [ask("arguments.to != ''")]}), json!({"rules": [ask("arguments.amount > 1")]}));
    let optional = json!({"parameters": {"type": "object", "properties": {"amount": {}}}});
    assert_eq!(
        faulty_field(gateway.post("/v1/tools", tool_body(URL, refund(reads_to.clone()))).await),
        "rules[0].when"
    );
    let own = gateway.tool_with(URL, refund(reads_amount.clone())).await;
    assert_eq!(faulty_field(gateway.patch(&own.path(), optional.clone()).await), "rules[0].when");

    shop(&gateway, &origin, reads_amount).await;
    let joined = shop_tool(&gateway, "/", refund(json!({}))).await;
    assert_eq!(faulty_field(gateway.patch(&joined.path(), optional).await), "parameters");
    assert_eq!(
        faulty_field(gateway.post("/v1/tools", tool_body("/", json!({"integration": "shop"}))).await),
        "parameters"
    );
    assert!(gateway.patch(SHOP, reads_to.clone()).await.expect(422).text.contains(&joined.name));
    let file = json!({"integrations": [overlay(json!({"name": "shop", "base_url": origin.url()}), reads_to)]});
    assert_eq!(faulty_field(gateway.put("/v1/library", file).await), "integrations[0].rules[0].when");
    gateway.patch(SHOP, json!({"rules": [ask("has(arguments.to) && arguments.to != ''")]})).await.expect(200);
}

#[tokio::test]
async fn a_library_file_carries_them_and_one_that_leaves_them_out_removes_them() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let both = json!({"rules": [deny("true", "No."), ask("true")], "rate_limits": [{"calls": 1, "per_secs": 60, "by": "all"}]});
    let saved = shop(&gateway, &origin, both.clone()).await;
    let tool = shop_tool(&gateway, "/", both.clone()).await;
    let mut file = gateway.get("/v1/library").await.expect(200).json;
    for shown in [&saved, &gateway.get(&tool.path()).await.json, &file["tools"][0], &file["integrations"][0]] {
        assert_eq!(json!({"rules": shown["rules"], "rate_limits": shown["rate_limits"]}), both);
    }
    assert_eq!(gateway.put("/v1/library", file.clone()).await.expect(200).json["updated"], json!([]));
    for part in ["tools", "integrations"] {
        tool.call().await.outcome("denied");
        file[part][0].as_object_mut().unwrap().retain(|field, _| !both.as_object().unwrap().contains_key(field));
        gateway.put("/v1/library", file.clone()).await.expect(200);
    }
    for _ in 0..2 {
        tool.call().await.outcome("ok");
    }
}
