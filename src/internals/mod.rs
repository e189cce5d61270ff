//! What the fuzz targets assert, and what the benchmarks time. Not an interface, and not in the binary.
//!
//! Each `check` takes any bytes, panics if a promise is broken, opens no socket, and returns whether the
//! input got as far as the promises.

pub mod answer;
pub mod costly;
pub mod definition;
pub mod frame;
pub mod head;
mod integration;
pub mod mcp;
pub mod openapi;
mod oracle;
pub mod page;
pub mod policy;
pub mod request;
pub mod rule;
pub mod steps;
pub mod url;

use std::sync::LazyLock;

use crate::base::json::{self, Raw};
use crate::dispatch::credentials::Credential;
use crate::dispatch::webhook::{BaseUrl, Built, Endpoint, Outgoing, Setup, Withheld};
use crate::model::call::{CallRequest, Invocation, ParsedCall};
use crate::model::seal::Keyring;
use crate::model::tool::flat::FlatDefinition;
use crate::model::tool::headers::Headers;
use crate::model::tool::{Definition, KindName, ToolKind, Webhook};

static KEYRING: LazyLock<Keyring> = LazyLock::new(Keyring::ephemeral);

/// An input of several parts, one to a line. Missing ones are empty.
fn lines<const N: usize>(input: &[u8]) -> Option<[&str; N]> {
    let mut lines = str::from_utf8(input).ok()?.splitn(N, '\n');
    Some(std::array::from_fn(|_| lines.next().unwrap_or_default()))
}

/// A call that would get as far as its tool.
fn call(arguments: &str, variables: &str) -> Option<Box<ParsedCall>> {
    let request = CallRequest {
        arguments: Raw::parse(arguments).ok(),
        variables: Raw::parse(variables).ok(),
        ..Default::default()
    };
    request.parse(None).ok().filter(|call| call.arguments_fault.is_none())
}

/// A mapped tool, before any check.
fn webhook(url: &str, mapping: &str) -> Option<Webhook> {
    let (url, request) = (Some(url.to_owned()), Some(json::decode(mapping.as_bytes()).ok()?));
    let flat = FlatDefinition { url, request, ..FlatDefinition::blank(KindName::Webhook) };
    Definition::try_from(flat).ok()?.webhook().cloned()
}

fn definition_of(webhook: &Webhook) -> Definition {
    let blank = Definition::try_from(FlatDefinition::blank(KindName::App)).expect("an app tool needs nothing more");
    Definition { kind: ToolKind::Webhook(Box::new(webhook.clone())), ..blank }
}

fn endpoint(tool: &Webhook, base_url: Option<&BaseUrl>, saved: &Headers, credential: &Credential) -> Option<Endpoint> {
    Endpoint::new(tool, Setup { base_url, headers: [saved, &Headers::new()], credential, signing_secrets: None }).ok()
}

fn build(endpoint: &Endpoint, invocation: &Invocation) -> Result<Built, String> {
    endpoint.build(Outgoing { invocation, key: invocation.key("tenant"), withheld: &Withheld::default() })
}

/// A query or a form, as a receiver reads it.
fn pairs(encoded: &[u8]) -> Vec<(String, String)> {
    ::url::form_urlencoded::parse(encoded).into_owned().collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// The seeds include every input that a fuzzer ever found to fail.
    #[test]
    fn every_seed_keeps_its_targets_promises() {
        type Check = fn(&[u8]) -> bool;
        let targets: [(&str, Check); 11] = [
            ("answer", answer::check),
            ("definition", definition::check),
            ("frame", frame::check),
            ("head", head::check),
            ("mcp", mcp::check),
            ("openapi", openapi::check),
            ("page", page::check),
            ("policy", policy::check),
            ("request", request::check),
            ("rule", rule::check),
            ("url", url::check),
        ];
        for (target, check) in targets {
            let seeds = fs::read_dir(format!("{}/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
            for path in seeds.map(|seed| seed.unwrap().path()) {
                let meant_to_be_refused = path.file_name().unwrap().to_str().unwrap().starts_with("refused");
                println!("{}", path.display());
                let thread = std::thread::Builder::new().stack_size(crate::base::offload::STACK_BYTES);
                let checking = thread.spawn(move || check(&fs::read(&path).unwrap())).unwrap();
                assert_eq!(checking.join().unwrap(), !meant_to_be_refused);
            }
        }
    }
}
