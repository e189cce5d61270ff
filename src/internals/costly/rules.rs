//! Rules that loop, copy, match and calculate as much as they can, over the largest arguments.

use std::time::Duration;

use super::{Allowance, Choices, Probe, list};
use crate::base::offload::INLINE_BYTES;
use crate::internals::call;
use crate::internals::rule::{compiled, saved};
use crate::model::rules::Actions;

const SAVE: Allowance = Allowance { what: "saving rules", time: Duration::from_secs(2), bytes: 16 << 20 };
const COMPILE: Allowance = Allowance { what: "compiling rules", time: Duration::from_secs(2), bytes: 32 << 20 };
const QUICK: Allowance = Allowance { what: "rules on a worker", time: Duration::from_millis(20), bytes: 4 << 20 };
const JUDGE: Allowance = Allowance { what: "a call's rules", time: Duration::from_millis(500), bytes: 4 << 20 };

/// Each holds for no call, so that every rule and every turn of a loop is reached. `X` is a loop's variable or a list.
const TESTS: [&str; 20] = [
    "false",
    "size([-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1]) < -1",
    "arguments.s.matches('[ab]*a[ab]{13}[!?]')",
    r"arguments.s.matches(r'(\pL|a)+[!?]')",
    "arguments.o.absent == 'a' || arguments.s.contains('aaab')",
    "X == arguments.o",
    "X in arguments.l && false",
    "size([X, X, X].map(y, [y, y]).map(y, [y, y]).map(y, {1: y, 2: y})) < 0",
    "size(arguments.s + arguments.s + arguments.s + arguments.s) < 0",
    "arguments.s.contains(arguments.s.substring(1) + '!')",
    "size(arguments.s.split('')) < 0",
    "arguments.s.lowerAscii().upperAscii().trim().lowerAscii() == '!'",
    "arguments.s.matches('[ab]*a[ab]{200}!')",
    r"arguments.s.matches('(?i)\\p{L}{3}!')",
    "arguments.n * arguments.n / 7 % 1e-300 == 0.123 && false",
    "arguments.n + 1e300 < -1e308",
    "duration(arguments.s) < duration('0s') && false",
    "timestamp(0).getHours(arguments.s) < 0 && false",
    "X.a.a.a.a.a.a.a.a.a.a.a.a == 1 && false",
    "arguments.o.absent == 1 && false",
];

pub fn grow_and_run(choices: &mut Choices, probe: &mut Probe) {
    let literals = format!("[{}]", list(choices.size(100), 200, |_| "1".into()));
    let range = choices.pick(&["arguments.l", "arguments.o", &literals]);
    let (test, loops) = (choices.pick(&TESTS), choices.below(6));
    let test = test.replace('X', if loops == 0 { range } else { "x" });
    let tests = list(choices.size(200), 1900 - loops * (range.len() + 11), |_| test.replace(',', "\0"))
        .replace(',', "||")
        .replace('\0', ",");
    let (open, close) = choices.pick(&[("", ""), ("(", ")"), ("!!(", ")"), ("[", "][0]"), ("true?(", "):false")]);
    let depth = choices.size(40) - 1;
    let inner = format!("{}{tests}{}", open.repeat(depth), close.repeat(depth));
    let when = format!("{}{inner}{}", format!("{range}.exists(x,").repeat(loops), ")".repeat(loops));

    let room = choices.pick(&[INLINE_BYTES / 4, 300_000]);
    let item = choices.pick(&["0", "1e300", "0.12345678901234567890", r#""\u00e9""#, "{}", r#"{"a":{"a":[[]]}}"#]);
    let items = list(choices.size(150_000), room, |_| item.into());
    let members = list(choices.size(50_000), room, |n| format!(r#""k\u006b{n}":{item}"#));
    let unit = choices.pick(&["a", "ab", "é", "1s", r"\n", "aabab"]);
    let text = unit.repeat(choices.size(room / unit.len()));
    let number =
        choices.pick(&["3".to_owned(), "0.1".to_owned(), "7".repeat(190), format!("{}e-400", "7".repeat(190))]);
    let arguments = format!(r#"{{"l":[{items}],"o":{{{members}}},"s":"{text}","n":{number}}}"#);
    let count = choices.size(32);
    probe.note(&format!("{count} rules"), &when);
    probe.note("arguments", &arguments);

    let Ok(rules) = probe.measure(SAVE, || saved(&vec![when.as_str(); count])) else { return };
    let Some(call) = call(&arguments, "{}").map(|call| call.invocation) else { return };
    let set = probe.measure(COMPILE, || compiled(&rules, &call));
    if set.simple_passes().is_some_and(|passes| (1 + passes) * call.size() <= INLINE_BYTES) {
        probe.measure(QUICK, || set.judge_simply(call.facts()));
    }
    if call.size() <= INLINE_BYTES {
        probe.measure(QUICK, || set.judge_quickly(call.facts()));
    }
    probe.measure(JUDGE, || set.judge(call.facts(), Actions::All));
}
