//! Request mappings with many and long names, and calls with many and long keys.

use std::time::Duration;

use super::{Allowance, Choices, Probe, list};
use crate::base::offload::INLINE_BYTES;
use crate::dispatch::credentials::Credential;
use crate::internals::{build, call, endpoint, webhook};

const PREPARE: Allowance = Allowance { what: "preparing a mapping", time: Duration::from_millis(100), bytes: 1 << 20 };
const QUICK_FILL: Allowance =
    Allowance { what: "a request on a worker", time: Duration::from_millis(20), bytes: 4 << 20 };
const FILL: Allowance = Allowance { what: "a request", time: Duration::from_millis(500), bytes: 12 << 20 };

pub fn grow_and_run(choices: &mut Choices, probe: &mut Probe) {
    let name = choices.pick(&["n", "n[", "é", "İ", "n.", "[", " "]).repeat(choices.size(10_000));
    let source = choices.pick(&[
        r#"{"argument":"a"}"#,
        r#"{"argument":"absent"}"#,
        r#"{"variable":"a"}"#,
        r#"{"constant":[1,2]}"#,
        r#"{"argument":"a","style":"brackets"}"#,
        r#"{"argument":"o","style":"brackets"}"#,
        r#"{"argument":"a","style":"comma"}"#,
        r#"{"array":[{"argument":"a"},{"array":[{"variable":"a"}]}]}"#,
        r#"{"object":{"k":{"call":"call_id"}},"over":{"argument":"o"}}"#,
    ]);
    let (method, place) = choices.pick(&[("GET", "query"), ("POST", "query"), ("POST", "body"), ("DELETE", "body")]);
    let names = list(choices.size(199), 60_000, |n| format!(r#""{name}{n}":{source}"#));
    let encoding = choices.pick(&["json", "form", "multipart"]);
    let map = format!(
        r#"{{"method":"{method}","encoding":"{encoding}","path":{{"p":{{"argument":"p"}}}},"{place}":{{{names}}}}}"#
    );
    let written = format!("https://shop.example/{}", "{p}".repeat(choices.size(280)));

    let room = choices.pick(&[INLINE_BYTES / 2 - 100, 500_000]);
    let (item, key) =
        (choices.pick(&["null", "0", r#""""#, r#""\u00e9""#, "[]"]), choices.pick(&["k", r"\u006b", "k[", &name]));
    let items = list(choices.size(250_000), room / 2, |_| item.into());
    let loose = list(choices.size(100_000), room / 2, |n| format!(r#""{key}{n}":0"#));
    let inner = list(choices.size(100_000), room / 4, |n| format!(r#""{key}{n}":{item}"#));
    let arguments = format!(r#"{{{loose},"a":[{items}],"o":{{{inner}}},"p":"1"}}"#);
    probe.note("url", &written);
    probe.note("mapping", &map);
    probe.note("arguments and variables", &arguments);

    let Some(tool) = webhook(&written, &map) else { return };
    let preparing = || endpoint(&tool, None, &Default::default(), &Credential::None);
    let Some(endpoint) = probe.measure(PREPARE, preparing) else { return };
    let Some(call) = call(&arguments, &arguments).map(|call| call.invocation) else { return };
    let allowance = if endpoint.bytes_to_read(&call) <= INLINE_BYTES { QUICK_FILL } else { FILL };
    let _ = probe.measure(allowance, || build(&endpoint, &call));
}
