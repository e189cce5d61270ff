//! The examples of docs/rules.md, as they stand on that page.

use super::*;

#[tokio::test]
async fn each_example_does_what_its_heading_says() {
    let blocks = include_str!("../../../docs/rules.md").split("```json").skip(1);
    let examples: Vec<Value> =
        blocks.map(|block| serde_json::from_str(block.split("```").next().unwrap()).unwrap()).collect();
    let [refund, mail, texts, signed_in, previewed] = &examples[..] else { panic!("the page has other examples") };
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let mail_to = |arguments| json!({"arguments": arguments, "variables": {"email": "Ann@example.com"}});
    let text_in = |session| json!({"session_id": session});
    for (fields, calls) in [
        (refund, vec![(of(100), "ok"), (of(100.01), "needs_confirmation"), (of(1001), "denied"), (of(-5), "denied")]),
        (
            mail,
            vec![
                (mail_to(json!({"to": "ann@Example.com", "cc": ["bo@shop.example"]})), "ok"),
                (mail_to(json!({"to": "ann@example.com", "cc": null})), "ok"),
                (mail_to(json!({"to": "eve@example.com"})), "denied"),
                (mail_to(json!({"to": "ann@example.com", "cc": ["eve@example.com,bo@shop.example"]})), "denied"),
                (json!({"arguments": {"to": "ann@example.com"}}), "denied"),
            ],
        ),
        (texts, [vec![(text_in("a"), "ok"); 3], vec![(text_in("a"), "rate_limited"), (text_in("b"), "ok")]].concat()),
    ] {
        let tool = gateway.tool_with(&origin.url(), fields.clone()).await;
        for (call, outcome) in calls {
            tool.call_with(call).await.outcome(outcome);
        }
    }
    shop(&gateway, &origin, signed_in.clone()).await;
    let tool = shop_tool(&gateway, "/", json!({})).await;
    assert_eq!(&preview(&gateway, &tool, json!({})).await, previewed);
    tool.call_with(json!({"end_user_id": "ann"})).await.outcome("ok");
}
