//! `${NAME}` in a library file's secrets, read from the environment.

use std::env;

use crate::base::json::{self, Kind, Node, quoted};
use crate::infra::config::is_own_variable;

/// The fields of `auth` that are secret, or that come with a secret from the same place.
const AUTH_FIELDS: [&str; 8] =
    ["token", "username", "password", "value", "certificate", "private_key", "client_id", "client_secret"];

pub struct Filled<'a> {
    pub json: String,
    pub uses: Vec<Use<'a>>,
    pub faults: Vec<Fault>,
}

/// One variable in one secret.
pub struct Use<'a> {
    pub variable: String,
    /// The integration or tool that has the secret.
    pub item: Node<'a>,
    /// Set if the secret goes there, and not to the item's own address.
    pub token_url: Option<Node<'a>>,
}

#[derive(serde::Serialize)]
pub struct Fault {
    pub code: String,
    pub message: String,
    pub field: String,
}

/// `root` is that of `text`.
pub fn fill<'a>(text: &str, root: Node<'a>) -> Filled<'a> {
    let (mut filled, mut copied) = (Filled { json: String::new(), uses: Vec::new(), faults: Vec::new() }, 0);
    let parts = root
        .entries()
        .filter(|(part, items)| matches!(&**part, "integrations" | "tools") && items.kind() == Kind::Array);
    for (part, items) in parts {
        for (index, item) in items.items().enumerate() {
            for (field, secret, token_url) in secrets_of(item) {
                let Some(written) = secret.as_str().filter(|written| written.contains("${")) else { continue };
                let value = expand(&written, &mut |variable| {
                    filled.uses.push(Use { variable: variable.into(), item, token_url })
                });
                let value = value.unwrap_or_else(|problem| {
                    let name = item.get("name").and_then(Node::as_str).map(|name| format!(", {}", quoted(&name)));
                    let message = format!("In {part}[{index}]{}: {field} {problem}.", name.unwrap_or_default());
                    filled.faults.push(Fault {
                        code: "validation".into(),
                        message,
                        field: format!("{part}[{index}].{field}"),
                    });
                    String::new()
                });
                filled.json.extend([&text[copied..secret.position()], &json::to_string(&value)]);
                copied = secret.position() + secret.text().len();
            }
        }
    }
    filled.json += &text[copied..];
    filled
}

/// In the order of the text. Each comes after its field, and before the token URL that gets it, if one does.
fn secrets_of(item: Node<'_>) -> Vec<(String, Node<'_>, Option<Node<'_>>)> {
    let mut secrets = Vec::new();
    for (key, object) in item.entries().filter(|(key, _)| matches!(&**key, "headers" | "auth")) {
        let token_url = object.get("token_url").filter(|url| key == "auth" && url.kind() == Kind::String);
        let own = object.entries().filter(|(name, _)| key == "headers" || AUTH_FIELDS.contains(&&**name));
        secrets.extend(own.map(|(name, secret)| (format!("{key}.{name}"), secret, token_url)));
    }
    secrets
}

/// `$${` stands for a literal `${`. The error continues a sentence about the field, and quotes no secret.
fn expand(written: &str, note_use: &mut dyn FnMut(&str)) -> Result<String, String> {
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
