//! Where we find an answer's framing certain, hyper's parser ends the head at the same byte and skips no line that
//! gives the body's length.

use httparse::{EMPTY_HEADER, ParserConfig, Response, Status};

use crate::infra::egress::framing::Framing;

const NAMES: [&str; 2] = ["content-length", "transfer-encoding"];

pub fn check(input: &[u8]) -> bool {
    let verdict = read_in_pieces(input, input.len().max(1));
    for size in [1, 7] {
        assert_eq!(read_in_pieces(input, size), verdict, "in pieces of {size}");
    }
    let Some((length, is_given_twice)) = verdict else { return false };
    let Some((start, end, counts)) = parse_as_hyper_does(input) else { return false };
    assert_eq!(length, end);
    assert_eq!(counts, NAMES.map(|name| lines_named(&input[start..end], name)), "a line was skipped");
    assert_eq!(is_given_twice, !counts.contains(&0));
    true
}

fn read_in_pieces(input: &[u8], size: usize) -> Option<(usize, bool)> {
    let mut framing = Framing::default();
    let length: Result<usize, _> = input.chunks(size).map(|piece| framing.read(piece)).sum();
    Some((length.ok()?, framing.is_given_twice()))
}

/// Gives where the final head starts and ends, and how many headers it has of each of the `NAMES`.
fn parse_as_hyper_does(input: &[u8]) -> Option<(usize, usize, [usize; 2])> {
    let mut config = ParserConfig::default();
    config
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true)
        .ignore_invalid_headers_in_responses(true);
    let mut start = 0;
    loop {
        let mut headers = [EMPTY_HEADER; 100];
        let mut head = Response::new(&mut headers);
        let Ok(Status::Complete(length)) = config.parse_response(&mut head, &input[start..]) else { return None };
        if head.code? / 100 != 1 {
            let count = |name| head.headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name)).count();
            return Some((start, start + length, NAMES.map(count)));
        }
        start += length;
    }
}

/// Counts as a person would, who sees neither spaces nor control characters around a name.
fn lines_named(head: &[u8], name: &str) -> usize {
    let head = String::from_utf8_lossy(head);
    let names = head.split('\n').filter_map(|line| Some(line.split_once(':')?.0));
    names.filter(|given| given.trim_matches(|c: char| !c.is_ascii_graphic()).eq_ignore_ascii_case(name)).count()
}
