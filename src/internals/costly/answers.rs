//! Answers of the greatest length that is read: compressed in wasteful ways, or nested to make shaping work hard.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder};

use super::{Allowance, Choices, Probe, list};
use crate::dispatch::http::coding::Coding;
use crate::dispatch::http::decompress::{Decompressor, STEP_INPUT, STEP_OUTPUT, Step};
use crate::dispatch::shape::{Fields, Shaping};
use crate::model::tool::Overflow;

const BODY_BYTES: usize = 2 << 20;
/// Four empty blocks with the fixed codes.
const EMPTY_FIXED_BLOCKS: [u8; 5] = [0x02, 0x08, 0x20, 0x80, 0x00];
/// One letter, in a frame that asks for a window of 8 MiB.
const ZSTD_WIDEST_WINDOW: [u8; 10] = [0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x68, 0x09, 0x00, 0x00, b'a'];
/// 64 MiB of one letter, in a window of 16 MiB. The seed's first five bytes are the fuzz target's choices.
const BROTLI_BOMB: &[u8] = include_bytes!("../../../fuzz/seeds/answer/brotli_bomb").split_at(5).1;

const STEP: Allowance = Allowance { what: "a step on a worker", time: Duration::from_millis(20), bytes: 256 << 10 };
const INFLATE: Allowance = Allowance { what: "decompressing", time: Duration::from_millis(500), bytes: 256 << 10 };
const WITH_WINDOW: Allowance =
    Allowance { what: "decompressing Brotli", time: Duration::from_millis(500), bytes: 20 << 20 };
const SHAPE: Allowance = Allowance { what: "shaping", time: Duration::from_secs(1), bytes: 1 << 20 };

pub fn grow_and_inflate(choices: &mut Choices, probe: &mut Probe) {
    let (length, letters, level) = (choices.size(100_000) - 1, choices.size(256), choices.below(10) as u32);
    let text: Vec<_> = (0..length).map(|n| (((n * n).wrapping_mul(2_654_435_761) >> 13) % letters) as u8).collect();
    let (encoding, unit) = match choices.below(7) {
        0 => (Coding::Deflate, EMPTY_FIXED_BLOCKS.to_vec()),
        // A flush ends at a byte without ending the stream, so these blocks can be repeated.
        1 => {
            let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(level));
            encoder.write_all(&text).and_then(|()| encoder.flush()).expect("a vector grows");
            (Coding::Deflate, encoder.get_ref().clone())
        }
        2 => (
            Coding::Gzip,
            [&b"\x1f\x8b\x08\x08\0\0\0\0\0\xff"[..], &vec![b'a'; length], b"\0\x03\0\0\0\0\0\0\0\0\0"].concat(),
        ),
        3 => (Coding::Zstd, zstd_frame(&text, level as i32)),
        4 => (Coding::Zstd, ZSTD_WIDEST_WINDOW.to_vec()),
        5 => (Coding::Brotli, BROTLI_BOMB.to_vec()),
        _ => {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::new(level));
            encoder.write_all(&text).expect("a vector grows");
            (Coding::Gzip, encoder.finish().expect("a vector grows"))
        }
    };
    probe.note(&format!("{encoding:?}, this repeated"), &hex::encode(&unit));
    let mut body = Bytes::from(unit.repeat(BODY_BYTES / unit.len()));
    let mut inflater = Decompressor::new(encoding);
    let (step, whole) = if inflater.has_long_steps() { (WITH_WINDOW, WITH_WINDOW) } else { (STEP, INFLATE) };
    let mut steps = Probe::default();
    probe.measure(whole, || {
        let mut output = 0;
        while output < BODY_BYTES {
            match steps.measure(step, || inflater.step(STEP_OUTPUT)) {
                Ok(Step::NeedsInput) => inflater.feed(body.split_to(body.len().min(STEP_INPUT))),
                Ok(Step::Output(bytes)) => output += bytes.len(),
                Ok(Step::End) | Err(_) => break,
            }
            steps.costs.sort_by_key(|(_, time, _)| std::cmp::Reverse(*time));
            steps.costs.truncate(1);
        }
    });
    probe.costs.append(&mut steps.costs);
}

fn zstd_frame(text: &[u8], level: i32) -> Vec<u8> {
    let mut frame = Vec::with_capacity(zstd_safe::compress_bound(text.len()));
    zstd_safe::compress(&mut frame, text, level).expect("it has room for the worst case");
    frame
}

pub fn grow_and_shape(choices: &mut Choices, probe: &mut Probe) {
    let text = format!(r#""{}""#, choices.pick(&["a", r"\u0001", "é"]).repeat(choices.size(100_000)));
    let mut answer = choices.pick(&["0", "{}", &text]).to_owned();
    for _ in 0..=choices.below(3) {
        let (count, key) = (choices.size(1_000_000), choices.pick(&["a", r"\u0061"]));
        answer = match choices.below(4) {
            0 => format!("[{}]", list(count, BODY_BYTES, |_| answer.clone())),
            1 => format!("{{{}}}", list(count, BODY_BYTES, |n| format!(r#""{key}{n}":{answer}"#))),
            2 => (0..count.min(60)).fold(answer, |inner, _| format!("[{inner}]")),
            _ => (0..count.min(60)).fold(answer, |inner, _| format!(r#"{{"{key}":{inner}}}"#)),
        };
    }
    let fields = choices.pick(&[None, Some("a"), Some("a.a.a0")]).map(|path| Arc::new(Fields::new(&[path.into()])));
    let shaping = Shaping { fields, overflow: Overflow::Shrink, ..Shaping::cut_at(choices.size(16 << 10)) };
    probe.note(&format!("shrunk to {} bytes", shaping.max_bytes), &answer);
    let _ = probe.measure(SHAPE, || shaping.apply(&answer, true));
}
