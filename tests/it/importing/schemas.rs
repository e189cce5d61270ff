//! What an imported tool's schema takes and refuses.

use super::*;

async fn shop_taking(properties: Value, schemas: Value) -> Shop {
    let body = json!({"type": "object", "properties": properties});
    Shop::of(&with_schemas(json!({"/x": posting("x", "application/json", body)}), schemas), &[]).await
}

async fn assert_verdicts(shop: &Shop, taken: Value, refused: Value) {
    for arguments in taken.as_array().unwrap() {
        assert_eq!(shop.sent("x", arguments.clone()).await.json(), *arguments);
    }
    for arguments in refused.as_array().unwrap() {
        shop.assert_refuses("x", arguments.clone()).await;
    }
}

#[tokio::test]
async fn the_keywords_of_3_0_and_common_slips_keep_their_meaning() {
    let properties = json!({
        "price": {"type": "number", "minimum": 0, "exclusiveMinimum": true, "maximum": "9", "exclusiveMaximum": false},
        "state": {"type": "string", "enum": ["new", 2], "nullable": true},
        "card": {"nullable": true, "allOf": [reference("Card")]},
        "maybe": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "code": {"type": "String", "pattern": "^(a)\\1$", "required": true},
        "sku": {"type": "string", "pattern": "^[A-Z]+$", "default": {"$ref": "https://shop.example/"}},
    });
    let shop = shop_taking(properties, json!({"Card": {"type": "object", "required": ["pan"]}})).await;
    assert_eq!(
        shop.schema("x")["properties"]["state"],
        json!({"type": ["string", "null"], "enum": ["new", "2", null]})
    );
    let taken = json!([{"price": 9, "state": "2", "card": {"pan": 1}, "maybe": 1, "code": "any", "sku": "A"}, {"state": null, "card": null, "maybe": null}]);
    let refused = json!([{"price": 0}, {"price": 10}, {"price": null}, {"state": "old"}, {"card": {}}, {"maybe": "1"}, {"code": 1}, {"sku": "a"}]);
    assert_verdicts(&shop, taken, refused).await;
}

#[tokio::test]
async fn circular_references_are_enforced_at_any_depth() {
    let pet = json!({"type": "object", "required": ["kind"], "oneOf": [reference("Cat"), reference("Dog")],
        "discriminator": {"propertyName": "kind", "mapping": {"cat": "#/components/schemas/Cat", "dog": "Dog"}}});
    let subtype = |own: &str| json!({"allOf": [reference("Pet"), {"properties": {own: {"type": "integer"}}}]});
    let schemas = json!({"Alias": reference("Node"), "Pet": pet, "Cat": subtype("lives"), "Dog": subtype("tricks"),
        "Node": {"type": "object", "properties": {"size": {"type": "integer"}, "children": {"type": "array", "items": reference("Alias")}}}});
    let shop = shop_taking(json!({"tree": reference("Alias"), "pet": reference("Pet")}), schemas).await;
    let tree = |size: Value| (0..12).fold(json!({"size": size}), |inner, _| json!({"children": [inner]}));
    let taken = json!([{"tree": tree(json!(1))}, {"pet": {"kind": "cat", "lives": 9}}, {"pet": {"kind": "dog"}}]);
    assert_verdicts(
        &shop,
        taken,
        json!([{"tree": tree(json!("1"))}, {"pet": {"kind": "cat", "lives": "9"}}, {"pet": {"kind": "fish"}}]),
    )
    .await;
}

#[tokio::test]
async fn read_only_properties_are_neither_asked_for_nor_taken() {
    let id = json!({"type": "integer", "readOnly": true});
    let line = json!({"type": "object", "properties": {"id": reference("Id"), "sku": {"type": "string"}}, "required": ["id", "sku"]});
    let either = json!({"anyOf": [reference("Line"), {"type": "string"}]});
    let shop =
        shop_taking(json!({"id": id, "line": reference("Line"), "either": either}), json!({"Id": id, "Line": line}))
            .await;
    assert_eq!(shop.arguments("x"), ["line", "either"]);
    let (fine, with_id) = (json!({"sku": "a"}), json!({"sku": "a", "id": 1}));
    assert_verdicts(
        &shop,
        json!([{"line": fine, "either": fine}]),
        json!([{"id": 1}, {"line": with_id}, {"either": with_id}, {"line": {}}]),
    )
    .await;
}

#[tokio::test]
async fn a_large_schema_loses_descriptions_first() {
    let properties = (0..200)
        .map(|number| (format!("field_{number}"), json!({"type": "integer", "description": "Words. ".repeat(40)})));
    let shop = shop_taking(
        json!({"inner": {"type": "object", "description": "Kept.", "properties": Value::from_iter(properties)}}),
        json!({}),
    )
    .await;
    let schema = shop.schema("x").to_string();
    assert!(schema.len() <= 16 << 10 && schema.contains("Kept.") && !schema.contains("Words"), "{schema}");
    assert_verdicts(&shop, json!([{"inner": {"field_199": 1}}]), json!([{"inner": {"field_199": "1"}}])).await;
}

#[tokio::test]
async fn a_schema_that_loses_depth_only_gets_looser() {
    let wide = Value::from_iter((0..900).map(|number| (format!("field_{number}"), json!({"type": "integer"}))));
    let branch = |name: &str| json!({"type": "object", "properties": {"deep": {"type": "object", "required": [name], "properties": wide}}});
    let properties = json!({"one": {"oneOf": [branch("a"), branch("b")]}, "other": {"not": branch("a")}, "count": {"type": "integer"}});
    let shop = shop_taking(properties, json!({})).await;
    assert!(shop.schema("x").to_string().len() <= 16 << 10);
    let taken = json!([{"one": {"deep": {"a": 1, "field_1": 1}}, "other": {"deep": {"b": 1}}}]);
    assert_verdicts(&shop, taken, json!([{"one": {"deep": 1}}, {"count": "1"}])).await;
}

#[tokio::test]
async fn a_body_with_too_many_properties_to_name_becomes_one_argument() {
    let shop = shop_taking(
        (0..1500).map(|number| (format!("field_{number}"), json!({"type": "integer"}))).collect(),
        json!({}),
    )
    .await;
    assert_eq!(shop.sent("x", json!({"body": {"field_1499": 1}})).await.json(), json!({"field_1499": 1}));
}

#[tokio::test]
async fn a_choice_between_properties_leaves_them_as_arguments() {
    let body =
        json!({"properties": {"email": {}, "phone": {}}, "oneOf": [{"required": ["email"]}, {"required": ["phone"]}]});
    let shop = Shop::of(&document(json!({"/x": posting("x", "application/json", body)}), json!({})), &[]).await;
    assert_verdicts(&shop, json!([{"email": "a"}, {"phone": "1"}]), json!([{}, {"email": "a", "phone": "1"}])).await;
}

#[tokio::test]
async fn read_only_properties_stay_out_through_another_branch_and_where_depth_runs_out() {
    let owned = |mut properties: Value| {
        properties["owner"] = json!({"readOnly": true});
        json!({"type": "object", "properties": properties})
    };
    let either = json!({"anyOf": [owned(json!({"a": {}})), {"type": "object"}]});
    let wide = owned((0..900).map(|number| (format!("field_{number}"), json!({"type": "integer"}))).collect());
    for schema in [either, wide] {
        let shop = shop_taking(json!({"item": schema}), json!({})).await;
        assert_verdicts(&shop, json!([{"item": {"a": 1}}]), json!([{"item": {"a": 1, "owner": "me"}}])).await;
    }
}

#[tokio::test]
async fn a_one_of_whose_branches_overlap_still_takes_what_fits_one() {
    let optional = |name: &str| json!({"type": "object", "properties": {name: {"type": "string"}}});
    let properties = json!({"size": {"oneOf": [{"type": "integer"}, {"type": "number"}]}, "by": {"oneOf": [optional("x"), optional("y")]}});
    assert_verdicts(
        &shop_taking(properties, json!({})).await,
        json!([{"size": 1, "by": {"x": "1"}}]),
        json!([{"size": "1"}]),
    )
    .await;
}

#[tokio::test]
async fn a_base_type_takes_its_subtypes_properties() {
    let pet = json!({"discriminator": {"propertyName": "kind"}, "properties": {"kind": {}, "id": {"readOnly": true}}});
    let dog = json!({"allOf": [reference("Pet"), {"properties": {"bark": {}}}]});
    let paths = json!({"/x": posting("x", "application/json", reference("Pet")), "/dog": posting("dog", "application/json", reference("Dog"))});
    let shop = Shop::of(&with_schemas(paths, json!({"Pet": pet, "Dog": dog})), &[]).await;
    assert_eq!(shop.arguments("dog"), ["kind", "bark"]);
    let dog = json!({"kind": "dog", "bark": "loud"});
    assert_eq!(shop.sent("x", json!({"body": dog})).await.json(), dog);
    shop.assert_refuses("x", json!({"body": {"id": 1}})).await;
}
