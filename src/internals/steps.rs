//! The steps that `benches/rules.rs` times, each made ready with its input.

use std::hint::black_box;
use std::sync::Arc;

use serde_json::json;

use crate::base::json::Raw;
use crate::dispatch::shape::{Fields, Shaping};
use crate::dispatch::webhook::sign::Signer;
use crate::infra::config;
use crate::infra::egress::{OwnServices, Policy, ToolUrl};
use crate::model::schema::{Dialect, Integers, Parameters};
use crate::model::tool::{Overflow, SignatureScheme, SigningSecrets};

/// Returns whether it came out as it should, so that no shortcut is timed.
pub type Step = Box<dyn Fn() -> bool>;

const URL: &str = "https://api.shop.example/hooks/orders?version=2";
const ARGUMENTS: &str = r#"{"order_id":48213,"detail":"full","note":"Leave it with the neighbour, please."}"#;

pub fn all() -> Vec<(&'static str, Step)> {
    vec![
        ("url", Box::new(|| ToolUrl::parse(black_box(URL)).is_ok())),
        ("policy/ipv4", policy("93.184.215.14")),
        ("policy/ipv6", policy("2a00::1")),
        ("signing/300 B", signing(300)),
        ("signing/16 KiB", signing(16 << 10)),
        ("validation/basic", validation(Dialect::Basic)),
        ("validation/json_schema", validation(Dialect::JsonSchema)),
        ("shaping/whole", shaping(16 << 10, None, Overflow::Cut)),
        ("shaping/cut", shaping(4 << 10, None, Overflow::Cut)),
        ("shaping/fields", shaping(16 << 10, Some("orders.id"), Overflow::Cut)),
        ("shaping/shrink", shaping(4 << 10, None, Overflow::Shrink)),
    ]
}

fn policy(address: &str) -> Step {
    let policy = Policy::new(config::Egress::default(), OwnServices::default());
    let (url, address) = (ToolUrl::parse(URL).expect("a URL"), address.parse().expect("an address"));
    Box::new(move || policy.permit(&url.origin, black_box(address), Some("tenant")).is_ok())
}

fn signing(bytes: usize) -> Step {
    let signer =
        Signer::new(&SigningSecrets::generate(), SignatureScheme::Tool).expect("this scheme needs no key pair");
    let body = vec![b'x'; bytes];
    Box::new(move || black_box(signer.sign(0, &[black_box(&body)])).len() == "t=0,v1=".len() + 64)
}

fn validation(dialect: Dialect) -> Step {
    let properties = json!({
        "order_id": {"type": "integer"}, "detail": {"type": "string", "enum": ["summary", "full"]}, "note": {"type": "string"},
    });
    let schema = Raw::of(&json!({"type": "object", "properties": properties, "required": ["order_id"]}));
    let (parameters, _) = Parameters::compile(&schema, dialect).expect("a schema");
    let arguments = Raw::parse(ARGUMENTS).expect("JSON");
    Box::new(move || matches!(parameters.check_quickly(black_box(&arguments), Integers::AsWritten), Some(Ok(None))))
}

/// Of an answer just under 16 KiB.
fn shaping(max_bytes: usize, field: Option<&str>, overflow: Overflow) -> Step {
    let orders: Vec<_> =
        (0..240).map(|id| json!({"id": id, "state": "shipped", "total": 59.9, "tags": ["gift", "fast"]})).collect();
    let answer = json!({"orders": orders}).to_string();
    let shaping = Shaping {
        fields: field.map(|path| Arc::new(Fields::new(&[path.into()]))),
        overflow,
        ..Shaping::cut_at(max_bytes)
    };
    Box::new(move || {
        shaping.apply(black_box(&answer), true).is_ok_and(|shaped| shaped.truncated == (max_bytes < 16 << 10))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_step_comes_out_as_it_should() {
        for (name, step) in super::all() {
            assert!(step(), "{name}");
        }
    }
}
