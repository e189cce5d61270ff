//! What the commands write for a person.

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::base::json::MAX_FILE_BYTES;
use crate::server::StartError;

/// Shown on standard error if that is a terminal, and cleared when it is dropped.
pub fn progress(message: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} {prefix} ({elapsed})").expect("the template is valid");
    let spinner =
        ProgressBar::new_spinner().with_style(style).with_message(message).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// Writes to standard output. A reader that has seen enough, as `head` has, is no error.
pub fn print(text: &str) -> io::Result<()> {
    io::stdout()
        .write_all(text.as_bytes())
        .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Somebody else's text as one line, which can neither drive a terminal nor end a comment in YAML.
pub fn one_line(text: &str) -> String {
    let is_unsafe = |symbol: char| {
        symbol.is_control() || matches!(symbol, '\u{2028}'..='\u{202e}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    text.replace(is_unsafe, " ")
}

/// `-` is standard input. It stops one byte past the limit on files, which is enough to refuse it.
pub fn read_file(path: &Path) -> Result<Vec<u8>, StartError> {
    let (mut bytes, limit) = (Vec::new(), MAX_FILE_BYTES as u64 + 1);
    let read = match path == Path::new("-") {
        true => io::stdin().take(limit).read_to_end(&mut bytes),
        false => std::fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    };
    read.map(|_| bytes).map_err(|error| StartError(format!("cannot read {}: {error}", path.display())))
}

/// Such as `1 tool` or `2 tools`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
