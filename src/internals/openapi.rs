//! Whatever a document holds, each tool that is made of it saves, and its file asks for no variable but its own.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::KEYRING;
use crate::base::json::{self, Document, Raw};
use crate::base::yaml;
use crate::model::integration::IntegrationRecord;
use crate::model::schema::Parameters;
use crate::model::tool::flat::FlatDefinition;
use crate::model::tool::{KindName, stored};
use crate::service::control::{IntegrationFields, ToolFields};
use crate::service::import::{ImportOptions, Imported, import};

/// The input is a document.
pub fn check(input: &[u8]) -> bool {
    let options = ImportOptions { integration: "shop".into(), ..ImportOptions::default() };
    let Ok(imported) = import(input, &options, &mut |_, _| Ok(())) else { return false };
    let file = Raw::of(&imported);
    let again = import(input, &options, &mut |_, _| Ok(())).expect("it was taken once");
    assert_eq!(Raw::of(&again).text(), file.text(), "two runs give the same");

    let printed = yaml::from_json(file.document().root());
    let read = yaml::to_json(printed.as_bytes()).expect("what is printed can be read");
    assert!(json::is_same(Document::index(&read).root(), file.document().root()), "{printed}");
    assert!(imported.skipped.iter().all(|skipped| skipped.reason.ends_with('.')));
    check_tools(&imported);
    true
}

fn check_tools(imported: &Imported) {
    let integrations: Vec<_> = imported.integrations.iter().filter_map(saved_integration).collect();
    let mut names = HashSet::new();
    for tool in &imported.tools {
        let fields: ToolFields = json::decode(json::to_string(tool).as_bytes()).expect("it has a create's fields");
        assert_eq!(fields.faults_as_create().count(), 0);
        assert!(names.insert(tool["name"].text()), "names are unique");
        assert!(fields.headers.is_none() && fields.auth.is_none(), "it has no place for a variable");
        let blank = FlatDefinition::blank(KindName::Webhook);
        let (schema, dialect) = fields.changed_schema(&blank).expect("it has a schema");
        assert!(schema.text().len() <= 16 << 10);
        Parameters::compile_new(&schema, dialect).expect("its schema compiles");
        let is_its_own = |joined: &&IntegrationRecord| Some(&*joined.definition.name) == fields.integration_of(&blank);
        if let Some(integration) = integrations.iter().find(is_its_own) {
            let (definition, _) = fields.apply(blank, Some(integration), None).expect("it suits its integration");
            stored::decode(stored::encode(&definition).text()).expect("what was stored can be read");
        }
    }
}

/// `None` for one that a person has to edit first, as for a certificate or an address that is not whole.
fn saved_integration(fields: &Value) -> Option<IntegrationRecord> {
    let in_auth =
        ["token", "username", "password", "value", "certificate", "private_key", "client_id", "client_secret"];
    let headers = fields["headers"].as_object().into_iter().flat_map(|headers| headers.values());
    for secret in headers.chain(in_auth.map(|name| &fields["auth"][name])).filter_map(Value::as_str) {
        assert!(secret.split("${").skip(1).all(|rest| rest.starts_with("SHOP_")), "{secret}");
    }
    let mut fields = fields.clone();
    if fields["base_url"] == "" {
        fields["base_url"] = json!("https://shop.example");
    }
    let fields: IntegrationFields = json::decode(fields.to_string().as_bytes()).expect("it has a create's fields");
    fields.apply(&IntegrationRecord::new("tenant"), &KEYRING).ok()
}
