//! What conditions mean, what is refused on save, and what bounds their cost.

use std::mem::discriminant;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::unevaluable::Unevaluable::{self, Missing, TooCostly, Unsuitable};
use super::*;
use crate::base::{json, offload};

fn on_stack<T: Send>(bytes: usize, work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(bytes).spawn_scoped(scope, work).unwrap().join().unwrap()
    })
}

fn saved(when: &str) -> Result<Vec<CallRule>, FieldError> {
    let given = json::decode_own(json!([{"when": when, "action": "deny"}]).to_string().as_bytes()).unwrap();
    on_stack(offload::STACK_BYTES, || checked(given))
}

fn compiled(when: &str) -> RuleSet {
    let rules = saved(when).unwrap_or_else(|fault| panic!("{when} {}", fault.problem));
    let parameters = Raw::of(&json!({"properties": {"a": {}, "b": {}}}));
    on_stack(offload::STACK_BYTES, || RuleSet::compile(&parameters, &rules, &[]).unwrap())
}

/// `a` is the JSON of the argument of that name.
fn holds(when: &str, a: &str) -> Result<bool, Unevaluable> {
    judged(&compiled(when), when, a).0
}

/// Also says whether the shortcut has a ruling, and asserts that it is then the same.
fn judged(set: &RuleSet, when: &str, a: &str) -> (Result<bool, Unevaluable>, bool) {
    let call = CallFacts {
        arguments: &Raw::parse(&format!(r#"{{"a":{a}}}"#)).unwrap(),
        variables: &Raw::of(&json!({"email": "ann@example.com", "x-y": {"limit": 50}})),
        tool: "refund",
        agent_id: Some("support"),
        session_id: None,
        end_user_id: None,
    };
    // On a worker it runs below the frames of its call.
    let ruling = on_stack(offload::STACK_BYTES / 2, || set.judge(call, Actions::All));
    let by_shortcut = set
        .judge_simply(call)
        .inspect(|simple| assert_eq!(discriminant(simple), discriminant(&ruling), "{when} for {a}"));
    let result = match ruling {
        Ruling::Allow => Ok(false),
        Ruling::Deny(_) => Ok(true),
        Ruling::Unevaluable(_, cause) => Err(cause),
        Ruling::Ask(_) | Ruling::Undeclared(_) => unreachable!(),
    };
    (result, by_shortcut.is_some())
}

#[test]
fn integers_and_decimals_mix_exactly() {
    for (when, a, expected) in [
        ("arguments.a > 100", "100.5", true),
        ("arguments.a > 100", "100.0", false),
        ("arguments.a > 100.0", "101", true),
        ("arguments.a > 100", "1e3", true),
        ("100 < arguments.a", "100.00000000000000000001", true),
        ("arguments.a >= 100", "99.99999999999999999999", false),
        ("arguments.a > 100", "1e400", true),
        ("arguments.a == 100 && arguments.a == 100.0 && arguments.a == 100u", "1.00e2", true),
        ("arguments.a in [1, 2.5]", "2.50", true),
        ("arguments.a == [1, {'k': 2}]", r#"[1.0, {"k": 2e0}]"#, true),
        ("arguments.a == 9007199254740992.0", "9007199254740993", false),
        ("arguments.a[0] == arguments.a[1]", "[123456789012345678901234567890, 123456789012345678901234567891]", false),
        (
            "arguments.a[0] == arguments.a[1]",
            "[123456789012345678901234567890, 1234567890123456789012345678.9e2]",
            true,
        ),
        ("arguments.a + 0.2 == 0.3", "0.1", true),
        ("arguments.a * 3 > 3.3", "1.1", false),
        ("arguments.a * 1.5 == 3", "2", true),
        ("arguments.a / 100 > 10", "1050", true),
        ("arguments.a % 1 == 0.5 && -arguments.a == -7.5", "7.5", true),
        ("arguments.a + 1 > arguments.a", "9223372036854775807", true),
        ("-arguments.a > 0 && arguments.a / -1 > 0", "-9223372036854775808", true),
        ("int(arguments.a / 3) == 3 && [5, 6][arguments.a / 10] == 6", "10", true),
        ("double(arguments.a) > 100", r#""100.000000000000000001""#, true),
        ("arguments.a == 0 && size('ab') == 2.0", "-0.0", true),
    ] {
        assert_eq!(holds(when, a), Ok(expected), "{when} for {a}");
    }
}

#[test]
fn a_rule_reads_the_call_with_the_usual_functions() {
    for (when, a) in [
        ("tool == 'refund' && agent_id.startsWith('sup') && session_id == null && end_user_id == null", "0"),
        ("arguments.a.trim().lowerAscii() == variables.email", r#"" Ann\u0040example.com""#),
        ("arguments['a'] > variables['x-y'].limit && 'x-y' in variables && !('b' in arguments)", "51"),
        ("has(arguments.a) && !has(arguments.b) && arguments.a == null", "null"),
        ("arguments.a.exists(to, !to.endsWith('@example.com')) && !arguments.a.all(to, to == '')", r#"["a@b.c"]"#),
        ("arguments.a.filter(i, has(i.n) && i.n > 1).map(i, i.n * 2) == [5]", r#"[{"n": 1}, {}, {"n": 2.5}]"#),
        ("arguments.a.exists_one(n, n == 1) && arguments.exists(name, name == 'a')", "[1, 2]"),
        (r"arguments.a.matches('^\\+1\\d{3}$') && matches(arguments.a, '(?i)5|x')", r#""+1555""#),
        (r"!arguments.a.matches('^\\d+$')", r#""٣""#),
        (r"arguments.a.matches(r'^[[:digit:]].[^\W\d]\B\w\<$') && arguments.a.matches('(?s)^5.a')", r#""5\rab<""#),
        (r"arguments.a.matches(r'(?s)\bdrop\b.table') && !arguments.a.matches('drop.table')", r#""édrop\ntable""#),
        ("type(arguments.a) == double && string(arguments.a) == '0.30000000000000004'", "0.30000000000000004"),
        ("duration(arguments.a) == duration('90m') && 1 in [[1], {}, 1] && 'k' in {'k': 1}", r#""1h29.5m30s""#),
        ("arguments.a.split('@')[1].substring(0, 1) + 'c' == 'bc'", r#""a@b""#),
        ("timestamp(arguments.a).getHours('Europe/Paris') == 10", r#""2031-01-05T09:00:00Z""#),
        ("timestamp(arguments.a) - timestamp('2031-01-01T00:00:00Z') > duration('72h')", r#""2031-01-05T09:00:00Z""#),
        ("\u{feff} arguments.a > 1 // why\r\n  && type(arguments.a) == int\r\n", "2"),
        ("arguments.b > 1 || true", "0"),
    ] {
        assert_eq!(holds(when, a), Ok(true), "{when} for {a}");
    }
}

#[test]
fn what_cannot_be_evaluated_has_no_result() {
    for (when, a, cause) in [
        ("arguments.b > 1", "0", Missing),
        ("variables.absent == 1", "0", Missing),
        ("arguments.a[3] == 1", "[]", Missing),
        ("arguments.a > 100", r#""500""#, Unsuitable),
        ("arguments.a > 100", "null", Unsuitable),
        ("arguments.a > 100", "[500]", Unsuitable),
        ("arguments.a", "1", Unsuitable),
        ("has(arguments.a.k)", "1", Unsuitable),
        ("arguments.a != 1", "1e99999999999", Unsuitable),
        ("1 / arguments.a > 1", "0.0", Unsuitable),
        ("double(arguments.a) > 100", r#""NaN""#, Unsuitable),
        ("double(arguments.a) > 100", r#""1_000""#, Unsuitable),
        ("duration(arguments.a) > duration('1h')", r#""1s 5h""#, Unsuitable),
        ("session_id.startsWith('s')", "0", Unsuitable),
    ] {
        assert_eq!(holds(when, a), Err(cause), "{when} for {a}");
    }
}

#[test]
fn the_shortcut_agrees_with_the_crate_on_every_pair_of_values() {
    let literals = [
        "null",
        "true",
        "0",
        "-0.0",
        "2",
        "2.0",
        "2.5",
        "-3",
        "999999999999999",
        "9007199254740993",
        "\"\"",
        "\"2\"",
        "\"é2\"",
    ];
    let arguments = literals.iter().chain(&["2e0", "9007199254740992", "2.0000000000000000001", "[2]", "{}"]);
    let forms =
        ["A == B", "B != A", "A < B", "A >= B", "A in [1, B]", "A.startsWith(B)", "A.contains(B)", "!A || B", "B && A"];
    let mut decided = 0;
    for (form, literal) in forms.iter().flat_map(|form| literals.map(|literal| (form, literal))) {
        let when = form.replace('A', "arguments.a").replace('B', literal);
        let set = compiled(&when);
        for a in arguments.clone() {
            decided += usize::from(judged(&set, &when, a).1);
        }
    }
    assert!(decided > 500, "the shortcut decided only {decided} cases");
}

#[test]
fn costly_work_is_stopped_and_ordinary_work_is_not() {
    let numbers = |count| format!("[{}]", vec!["1"; count].join(","));
    let text = format!(r#""{}""#, "a".repeat(1 << 20));
    assert_eq!(holds("arguments.a.exists(n, n > 1)", &numbers(10_000)), Ok(false));
    assert_eq!(
        holds("arguments.a.contains('b') || arguments.a.matches('b+c')", &format!(r#""{}""#, "a".repeat(100_000))),
        Ok(false)
    );
    let doubling = format!("size([arguments.a]{}) < 0", ".map(x, x + x)".repeat(20));
    let literals = format!("{}false{}", format!("{}.exists(x, ", numbers(50)).repeat(5), ")".repeat(5));
    for (when, a) in [
        ("arguments.a.exists(x, arguments.a.exists(y, x != y)) || true", &numbers(2000)),
        ("arguments.a in arguments.a", &numbers(2000)),
        ("size(arguments.a.split('')) < 0", &text),
        ("arguments.a.matches('[ab]*a[ab]{300}c')", &text),
        (&doubling, &text),
        (&doubling, &numbers(100)),
        (&literals, &numbers(0)),
    ] {
        assert_eq!(holds(when, a), Err(TooCostly), "{when}");
    }
}

#[test]
fn a_fault_is_refused_with_its_position() {
    let (long, sum) = (format!("'{}' == tool", "é".repeat(2000)), format!("1{} > 1", " + 1".repeat(40)));
    let (brackets, fields) =
        (format!("{}true{}", "(".repeat(900), ")".repeat(900)), format!("variables{}", ".a".repeat(900)));
    for (when, said, position) in [
        ("", "is not valid CEL", "line 1, column 1"),
        ("arguments.a > > 1", "is not valid CEL", "line 1, column 15"),
        ("tool == 'é' &&\n  args.a > 1", r#"names "args""#, "line 2, column 3"),
        ("'é' == Tool", r#"names "Tool""#, "line 1, column 8"),
        ("[1].all(x, x > 0) && x > 0", r#"names "x""#, "line 1, column 22"),
        ("tool.name == 'a'", "takes a field of tool", "line 1, column 5"),
        ("tool.replace('a', 'b') == ''", "rules do not have", "line 1, column 13"),
        ("startsWith(tool)", "is not called like that", "line 1, column 11"),
        ("tool.matches(variables.p)", "written out", "line 1, column 13"),
        ("tool.matches('(')", "not a regular expression", "line 1, column 14"),
        ("tool.matches('[a&&b]')", "RE2", "line 1, column 14"),
        ("tool.matches('(a{999}){999}')", "too costly", "line 1, column 14"),
        ("[1].all(tool, tool > 0)", "another name", "line 1, column 8"),
        ("arguments.a + 1", "must be true or false", "line 1, column 13"),
        (&long, "at most 2000 characters", "line 1, column 2001"),
        (&sum, "levels deep", "line 1, column "),
        (&brackets, "levels deep", "line 1, column 34"),
        (&fields, "levels deep", "line 1, column "),
    ] {
        let FieldError { path, problem } = saved(when).err().unwrap_or_else(|| panic!("{when} was saved"));
        assert!(path == "rules[0].when" && problem.contains(said) && problem.contains(position), "{when} {problem}");
    }
}

#[test]
fn the_deepest_rules_fit_the_stack() {
    let deepest_value = format!("{}{}", "[".repeat(63), "]".repeat(63));
    for (open, inner, close) in [
        ("(", "true", ")"),
        ("!(", "true", ")"),
        ("string(", "1", ") == ''"),
        ("string(", "1", ")"),
        ("[1].all(x, ", "arguments.a == x", ")"),
        ("[{1: ", "arguments.a", "}]"),
        ("true ? false || 1 < 1 + 1 * -[1].size(", "1", ") : false"),
    ] {
        let nested = |depth| format!("null == {}{inner}{}", open.repeat(depth), close.repeat(depth));
        let deepest = (0..40).rev().map(nested).find(|when| saved(when).is_ok()).unwrap();
        assert!(saved(&nested(40)).is_err() && holds(&deepest, &deepest_value) != Ok(true), "{deepest}");
    }
}

#[test]
fn an_optional_argument_needs_a_test() {
    let schema = Raw::of(&json!({"properties": {"a": {}, "b": {}}, "allOf": [{"required": ["a"]}]}));
    for (when, is_saved) in [
        ("arguments.a.deep > variables.v", true),
        ("has(arguments.b) && arguments.b > 1", true),
        ("'b' in arguments ? arguments['b'] > 1 : false", true),
        ("arguments.b > 1", false),
        ("arguments['b'].exists(x, x > 1)", false),
        ("has(arguments.b.c)", false),
        ("has(arguments.a) && arguments.A > 1", false),
    ] {
        assert_eq!(check_arguments(&saved(when).unwrap(), "refund", &schema).is_ok(), is_saved, "{when}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// The oracle is integer arithmetic in cents.
    #[test]
    fn sums_of_money_compare_as_their_cents_do(a: i64, b in -100_000_i64..100_000, shift in 0..63, off in -1_i128..=1) {
        let money = |cents: i128| format!("{}{}.{:02}", if cents < 0 { "-" } else { "" }, cents.abs() / 100, cents.abs() % 100);
        let (a, b) = (i128::from(a >> shift), i128::from(b));
        let values = format!("[{}, {b}e-2, {}]", money(a), money(a * 3 + b + off));
        for (operator, expected) in [("<", off > 0), ("==", off == 0), (">", off < 0)] {
            let when = format!("arguments.a[0] * 3 + arguments.a[1] {operator} arguments.a[2]");
            prop_assert_eq!(holds(&when, &values), Ok(expected));
        }
    }
}
