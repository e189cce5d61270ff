//! `${NAME}` in a library file's secrets, read from the environment.

use std::env;

use crate::base::json::{self, Kind, Node, quoted};
use crate::infra::config::is_own_variable;

/// The fields of `auth` that are secret, or that are handed out together with a secret.
const AUTH_FIELDS: [&str; 8] =
    ["token", "username", "password", "value", "certificate", "private_key", "client_id", "client_secret"];

#[derive(Default)]
pub struct Filled<'a> {
    pub json: String,
    pub uses: Vec<Use<'a>>,
    pub faults: Vec<Fault>,
    /// Sentences on each `${` that looks like a variable, and stands where none is read.
    pub warnings: Vec<String>,
}

/// One variable in one secret.
pub struct Use<'a> {
    pub variable: String,
    /// The integration or tool that has the secret.
    pub item: Node<'a>,
    /// Set if the secret goes there, and not to the item's own address.
    pub url: Option<String>,
    /// It goes to whichever authorisation server that address names.
    pub by_discovery: bool,
}

#[derive(serde::Serialize)]
pub struct Fault {
    pub code: String,
    pub message: String,
    pub field: String,
}

/// A member of an item's `headers` or `auth`.
struct Member<'a> {
    /// Such as `auth.token`.
    field: String,
    value: Node<'a>,
    takes_variables: bool,
    /// Those of an OAuth2 provider that get it.
    provider_urls: Vec<String>,
}

/// `root` is that of `text`.
pub fn fill<'a>(text: &str, root: Node<'a>) -> Filled<'a> {
    let (mut filled, mut copied) = (Filled::default(), 0);
    let is_list_of_items =
        |part: &str, items: Node| matches!(part, "integrations" | "tools") && items.kind() == Kind::Array;
    for (part, items) in root.entries().filter(|(part, items)| is_list_of_items(part, *items)) {
        for (index, item) in items.items().enumerate() {
            for member in members_with_variables(item) {
                let Some(value) = filled.expand(&format!("{part}[{index}]"), item, &member) else { continue };
                filled.json.extend([&text[copied..member.value.position()], &json::to_string(&value)]);
                copied = member.value.position() + member.value.text().len();
            }
        }
    }
    filled.json += &text[copied..];
    filled
}

impl<'a> Filled<'a> {
    /// `None` if the member stays as it is written.
    fn expand(&mut self, place: &str, item: Node<'a>, member: &Member) -> Option<String> {
        let name = item.get("name").and_then(Node::as_str).map(|name| format!(", {}", quoted(&name)));
        let subject = format!("In {place}{}: {}", name.unwrap_or_default(), member.field);
        let Some(written) = member.value.as_str().filter(|_| member.takes_variables) else {
            self.warnings.push(format!("{subject} is no secret, so its ${{…}} is saved as it is written."));
            return None;
        };
        let urls: Vec<_> = member.provider_urls.iter().cloned().map(Some).collect();
        let urls = if urls.is_empty() { vec![None] } else { urls };
        let discover = item.get("auth").and_then(|auth| auth.get("discover"));
        let by_discovery =
            member.field.starts_with("auth.") && discover.is_some_and(|flag| !matches!(flag.text(), "false" | "null"));
        let mut note_use = |name: &str| {
            self.uses.extend(urls.iter().map(|url| Use { variable: name.into(), item, url: url.clone(), by_discovery }))
        };
        let fault = |problem| Fault {
            code: "validation".into(),
            message: format!("{subject} {problem}."),
            field: format!("{place}.{}", member.field),
        };
        substitute(&written, &mut note_use).map_err(|problem| self.faults.push(fault(problem))).ok()
    }
}

/// In the order of the text.
fn members_with_variables(item: Node<'_>) -> Vec<Member<'_>> {
    let has_variable =
        |value: Node| value.as_str().map_or_else(|| value.text().contains("${"), |text| text.contains("${"));
    let mut members = Vec::new();
    for (key, object) in item.entries().filter(|(key, _)| matches!(&**key, "headers" | "auth")) {
        let url = |name| object.get(name).and_then(Node::as_str).filter(|_| key == "auth").map(String::from);
        let (token_url, authorize_url) = (url("token_url"), url("authorize_url"));
        for (name, value) in object.entries().filter(|(_, value)| has_variable(*value)) {
            // The client's id is in the address that asks for consent, too.
            let provider_urls =
                token_url.iter().chain(authorize_url.iter().filter(|_| name == "client_id")).cloned().collect();
            let takes_variables = key == "headers" || AUTH_FIELDS.contains(&&*name);
            members.push(Member { field: format!("{key}.{name}"), value, takes_variables, provider_urls });
        }
    }
    members
}

/// `$${` stands for a literal `${`. The error continues a sentence about the field, and quotes no secret.
fn substitute(written: &str, note_use: &mut dyn FnMut(&str)) -> Result<String, String> {
    let (mut value, mut rest, mut problems) = (String::new(), written, Vec::new());
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(literal) = before.strip_suffix('$') {
            value.extend([literal, "${"]);
            rest = after;
            continue;
        }
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|symbol| symbol.is_ascii_alphanumeric() || symbol == '_');
        let Some((name, after)) =
            after.split_once('}').map(|(name, after)| (name.trim(), after)).filter(|(name, _)| is_name(name))
        else {
            return Err("has a ${ that does not begin a ${NAME}; write $${ for the characters themselves".into());
        };
        match env::var(name).ok().filter(|found| !found.trim().is_empty()) {
            _ if is_own_variable(name) => {
                problems.push(format!("asks for {name}, and Toolgate's own variables are never sent"))
            }
            Some(found) => value.extend([before, &found]),
            None => problems.push(format!("needs {name}, which is not set")),
        }
        note_use(name);
        rest = after;
    }
    if problems.is_empty() { Ok(value + rest) } else { Err(problems.join(", and ")) }
}
