//! Schemas made of keywords that multiply each other's work, and arguments for them.

use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Allowance, Choices, Probe, list};
use crate::base::json::Raw;
use crate::base::offload::INLINE_BYTES;
use crate::model::schema::{Dialect, Integers, Parameters, Reader, export};

const SCHEMA_BYTES: usize = 60_000;
const ARGUMENT_BYTES: usize = 1_000_000;

const COMPILE: Allowance = Allowance { what: "compiling a schema", time: Duration::from_secs(2), bytes: 9 << 20 };
const QUICK_CHECK: Allowance =
    Allowance { what: "a check on a worker", time: Duration::from_millis(20), bytes: 32 << 20 };
const EXPORT: Allowance = Allowance { what: "exporting a schema", time: Duration::from_millis(200), bytes: 1 << 20 };
const CHECK: Allowance = Allowance { what: "a check", time: Duration::from_secs(2), bytes: 64 << 20 };

pub fn grow_and_run(choices: &mut Choices, probe: &mut Probe) {
    let mut definitions = Vec::new();
    let mut inner = leaf(choices);
    for _ in 0..choices.below(5) {
        inner = wrapped(choices, &inner, &mut definitions);
    }
    let schema = format!(r#"{{"type":"object","properties":{{"x":{inner}}},"$defs":{{{}}}}}"#, definitions.join(","));
    let arguments = format!(r#"{{"x":{}}}"#, value(choices));
    probe.note("schema", &schema);
    probe.note("arguments", &arguments);
    let (Ok(schema), Ok(arguments)) = (Raw::parse(&schema), Raw::parse(&arguments)) else { return };
    let Ok((parameters, _)) = probe.measure(COMPILE, || Parameters::compile_new(&schema, Dialect::JsonSchema)) else {
        return;
    };
    let reader = choices.pick(&[Reader::Gemini, Reader::Mcp]);
    probe.measure(EXPORT, || export(&schema, reader));
    if arguments.text().len() <= INLINE_BYTES {
        probe.measure(QUICK_CHECK, || parameters.check_quickly(&arguments, Integers::Plain));
    }
    let _ = probe.measure(CHECK, || parameters.check(&arguments, Integers::Plain, CancellationToken::new()));
}

fn leaf(choices: &mut Choices) -> String {
    let (count, room) = (choices.size(10_000), choices.size(SCHEMA_BYTES).max(2000));
    let many = |item: fn(usize) -> String| list(count, room, item);
    match choices.below(16) {
        0 => choices.pick(&["true", "false", "{}", r#"{"not":{}}"#, r#"{"minLength":0}"#, r#"{"required":[]}"#]).into(),
        1 => choices
            .pick(&[
                r#"{"minimum":0}"#,
                r#"{"type":"null"}"#,
                r#"{"type":"integer"}"#,
                r#"{"maxLength":3}"#,
                r##"{"$ref":"#"}"##,
            ])
            .into(),
        2 => format!(r#"{{"multipleOf":{}}}"#, choices.pick(&["0.1", "1e-300", "3", "1.2345678912345e-7"])),
        3 => r#"{"uniqueItems":true}"#.into(),
        4 => format!(r#"{{"enum":[{}]}}"#, many(|n| format!("{}", n + 7))),
        5 => format!(r#"{{"enum":[{}]}}"#, many(|n| format!(r#"[{n}]"#))),
        6 => format!(r#"{{"required":[{}]}}"#, many(|n| format!(r#""k{n}""#))),
        7 => format!(r#"{{"dependentRequired":{{{}}}}}"#, many(|n| format!(r#""k{n}":[]"#))),
        8 => format!(r#"{{"properties":{{{}}},"additionalProperties":false}}"#, many(|n| format!(r#""k{n}":true"#))),
        9 => format!(r#"{{"const":[{}]}}"#, many(|_| "0".into())),
        10 => {
            let formats = ["regex", "idn-hostname", "idn-email", "email", "uri", "iri", "uri-template", "duration"];
            json!({"format": choices.pick(&formats)}).to_string()
        }
        11 => format!(r#"{{"patternProperties":{{{}}}}}"#, patterns(choices, |pattern| format!("{pattern}:true"))),
        _ => format!(r#"{{"allOf":[{}]}}"#, patterns(choices, |pattern| format!(r#"{{"pattern":{pattern}}}"#))),
    }
}

fn patterns(choices: &mut Choices, place: fn(String) -> String) -> String {
    let atoms = [
        r"[ab]",
        r"\p{L}",
        r"\p{Any}",
        r"\w",
        r"\S",
        ".",
        r"[\s\S]",
        r"\0",
        r"\b",
        "a?",
        "(a|b|ab)",
        r"[^\P{L}]",
        "()",
        "(?=.*c)",
        "(?!(?:(?=.*a).)*c).",
        "(?<=a.*)[ab]",
    ];
    let mut pattern = choices.pick(&["", "^", "(?i)", "(?i)^", "^(?=a)", "(?m)^"]).to_owned();
    for _ in 0..=choices.below(3) {
        let (atom, count) = (choices.pick(&atoms), choices.size(5000));
        pattern += &match choices.below(6) {
            0 => atom.repeat(count),
            1 => format!("(?:{atom})*a"),
            2 => format!("(?:{atom}){{{count}}}"),
            3 => format!("(?:{atom}){{0,{count}}}"),
            4 => format!("(?:(?:{atom}){{1,{}}}){{1,{}}}", count.isqrt(), count.isqrt()),
            _ => format!("(?:{})", vec![atom; count].join("a|")),
        };
    }
    list(choices.size(64), SCHEMA_BYTES, |n| place(json!(format!("{pattern}c{n}")).to_string()))
}

fn wrapped(choices: &mut Choices, inner: &str, definitions: &mut Vec<String>) -> String {
    let (count, branch) = (choices.size(10_000), choices.pick(&["allOf", "anyOf", "oneOf", "prefixItems"]));
    let room = SCHEMA_BYTES.saturating_sub(definitions.iter().map(String::len).sum()) / choices.pick(&[1, 2, 8]);
    let mut define = |schema: &str| {
        definitions.push(format!(r#""d{}":{schema}"#, definitions.len()));
        format!(r##"{{"$ref":"#/$defs/d{}"}}"##, definitions.len() - 1)
    };
    let beside = ["", "", r#","unevaluatedProperties":false"#, r#","unevaluatedItems":false"#];
    let (single, beside) =
        (["items", "contains", "not", "additionalProperties", "propertyNames"], choices.pick(&beside));
    match choices.below(13) {
        0 | 1 => format!(r#"{{"{branch}":[{}]{beside}}}"#, list(count, room, |_| inner.into())),
        2 => {
            let shared = define(inner);
            format!(r#"{{"{branch}":[{}]{beside}}}"#, list(count, room, |_| shared.clone()))
        }
        3 => (0..count.min(300))
            .fold(define(inner), |next, _| define(&format!(r#"{{"{branch}":[{next},{next}]{beside}}}"#))),
        4 => (0..count.min(25)).fold(inner.into(), |next, _| format!(r#"{{"{branch}":[{next}]{beside}}}"#)),
        5 => format!(r#"{{"properties":{{"{}":{inner}}}}}"#, "k".repeat(count * 3)),
        6 => {
            let shared = define(inner);
            format!(r#"{{"if":{shared},"then":{shared},"else":{shared},"dependentSchemas":{{"k0":{shared}}}{beside}}}"#)
        }
        7 => {
            let shared = define(inner);
            format!(r#"{{"{branch}":[{}]}}"#, list(count, room, |_| format!(r#"{{"allOf":[{shared}]{beside}}}"#)))
        }
        // A reference to every level of one nest.
        8 => {
            let depth = count.min(50);
            let nest = define(&(0..depth).fold(inner.into(), |next: String, _| format!(r#"{{"items":{next}}}"#)));
            let level = |n| nest.replace("\"}", &format!("{}\"}}", "/items".repeat(n)));
            format!(r#"{{"{branch}":[{}]{beside}}}"#, list(depth, room, level))
        }
        // What a dynamic reference means depends on the way by which it was reached.
        9 => (0..count.min(25)).fold(inner.into(), |next, n| {
            let anchor = format!(r#""$id":"urn:r{n}","$dynamicAnchor":"a{}""#, n % 3);
            format!(r##"{{{anchor},"{branch}":[{next},{{"items":{{"$dynamicRef":"#a{}"}}}}]{beside}}}"##, n % 3)
        }),
        // Each resource is reached both in place and by a reference.
        10 => (0..count.min(25)).fold(inner.into(), |next, n| {
            format!(r##"{{"$id":"urn:s{n}","$ref":"#/{branch}/0","{branch}":[{next}]{beside}}}"##)
        }),
        _ => format!(r#"{{"{}":{inner}{beside}}}"#, choices.pick(&single)),
    }
}

fn value(choices: &mut Choices) -> String {
    let room = choices.pick(&[INLINE_BYTES - 100, INLINE_BYTES - 100, ARGUMENT_BYTES]);
    let length = choices.size(room / 2);
    // Multiplying scatters the two letters, so that no state of a regex engine comes twice.
    let letters = || {
        String::from_iter((0..length).map(|n| ['a', 'b'][(n.wrapping_pow(2).wrapping_mul(2_654_435_761) >> 29) & 1]))
    };
    let mut value = match choices.below(9) {
        0 => choices.pick(&["0", "{}", "[]", "null", "1e308", "1e19", "0.30000000000000004"]).into(),
        1 => "9".repeat(length),
        2 => json!(choices.pick(&["a", "é", "(", "a.", "xn--", "{a}", "(?<a>)"]).repeat(length / 3)).to_string(),
        3 => format!("[{}]", list(length, room, |n| n.to_string())),
        4 => {
            let (open, close) = choices.pick(&[("[", "]"), (r#"{"":{"":{"":{"":"#, "}}}}")]);
            format!("[{}]", list(length, room, |n| format!("{open}{n}{close}")))
        }
        5 => json!(String::from_iter((0..length / 10).map(|n| format!("(?<a{n}>)")))).to_string(),
        6 => json!({ letters(): 0 }).to_string(),
        _ => json!(letters()).to_string(),
    };
    for _ in 0..choices.below(3) {
        let (count, key) = (choices.size(500_000), choices.pick(&["k", r"\u006b"]));
        value = match choices.below(4) {
            0 | 1 => format!("[{}]", list(count, room, |_| value.clone())),
            2 => format!("{{{}}}", list(count, room, |n| format!(r#""{key}{n}":{value}"#))),
            _ => (0..count.min(25)).fold(value, |value, _| format!(r#"{{"x":{value}}}"#)),
        };
    }
    value
}
