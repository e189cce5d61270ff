//! YAML as another way to write JSON, for the files that people keep.
//!
//! Neither direction goes through serde, whose data model would round a number's digits.

mod read;
mod write;

pub use read::{ReadError, to_json, to_json_lossy};
pub use write::from_json;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;
    use serde_json::{Value, json};

    use super::*;
    use crate::base::json::Document;

    fn read(text: &str) -> String {
        to_json(text.as_bytes()).unwrap().into_owned()
    }

    fn fault(text: &str) -> String {
        to_json(text.as_bytes()).unwrap_err().to_string()
    }

    #[test]
    fn scalars_are_read_by_yaml_1_2_and_numbers_keep_their_digits() {
        let text = "[19.90, 1e999, +7, .5, 0x1f, 007, no, True, ~, '1', !!str 2, 2024-01-01, .inf, 1_000]";
        assert_eq!(read(text), r#"[19.90,1e999,7,0.5,31,"007","no",true,null,"1","2","2024-01-01",".inf","1_000"]"#);
        assert_eq!(read("200: a\nnull:\n"), r#"{"200":"a","null":null}"#);
    }

    #[test]
    fn a_merge_adds_only_the_keys_that_are_missing() {
        let text = "a: &a {x: 1, y: 2}\nb: &b {x: 3, z: &z 4}\nc: {y: 5, <<: [*a, *b], *z : 6}";
        assert!(read(text).ends_with(r#""c":{"y":5,"4":6,"x":1,"z":4}}"#), "{}", read(text));
    }

    #[test]
    fn faults_name_their_place() {
        assert!(fault("a: 1\nb: [\"x\n").contains("line 2"));
        assert!(fault("a: &a\n  b: *a").starts_with("line 2, column 6: an alias"));
        assert!(fault("a: 1\n---\nb: 2").contains("second document"));
        assert!(fault("? [a]\n: b").contains("key"));
        assert!(fault(&"- ".repeat(200)).contains("nested"));
        assert_eq!(to_json(b"a: 1\nb: \xff").unwrap_err().to_string(), "line 2: it is not UTF-8 text");
        assert_eq!(to_json_lossy(b"a: it\xc2\x92s \xff").unwrap(), "{\"a\":\"it s \u{fffd}\"}");
        let bomb = (0..40).map(|level| format!("a{0}: &a{0} [*a{level}, *a{level}]\n", level + 1));
        assert!(fault(&format!("a0: &a0 x\n{}", String::from_iter(bomb))).contains("aliases expand"));
    }

    #[test]
    fn what_is_written_reads_back_the_same() {
        let pieces = ["a", " ", "\n", ":", "#", "-", "1", ".", "e", "no", "<<", "\"", "'", "{", ",", "\t", "\r", "é"];
        let odd = ["\u{85}", "\u{2028}", "\u{feff}", "\u{7f}", "null", "?", "/", "$", "---", "\\", "😀", "~"];
        let text = prop::collection::vec(prop::sample::select([&pieces[..], &odd].concat()), 0..6);
        let text =
            (text, prop::sample::select(vec![1, 1, 1, 1, 30, 400])).prop_map(|(text, n)| text.concat().repeat(n));
        let leaf = prop_oneof![text.clone().prop_map(Value::from), Just(json!(null)), Just(json!(1.5))];
        let values = leaf.prop_recursive(4, 30, 4, move |inner| {
            let members = prop::collection::vec((text.clone(), inner.clone()), 0..4).prop_map(Value::from_iter);
            prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), members]
        });
        let mut runner = TestRunner::deterministic();
        for _ in 0..8 {
            let checked = runner.run(&values, |value| {
                let text = json!({"top": value}).to_string();
                let yaml = from_json(Document::index(&text).root());
                prop_assert_eq!(read(&yaml), text, "{}", yaml);
                Ok(())
            });
            checked.unwrap();
            runner = TestRunner::new_with_rng(Default::default(), runner.new_rng());
        }
    }
}
