//! Watches the lines of an HTTP/1.1 head that say where the body ends.
//!
//! hyper is set to skip a header that it cannot parse, as curl does. Skipping one of these would cut or garble the body.

#[derive(Default)]
pub struct Framing {
    /// The start of a line whose end has not arrived.
    unfinished: Vec<u8>,
    place: Place,
    has_length: bool,
    has_transfer_encoding: bool,
}

#[derive(Default, PartialEq)]
enum Place {
    #[default]
    BeforeStatus,
    /// In the head of a 1xx, which another head follows.
    Interim,
    Headers {
        last_was_framing: bool,
    },
    Body,
}

#[derive(Debug, PartialEq)]
pub struct Uncertain;

impl Framing {
    /// Takes an answer's bytes, in pieces of any size. Gives how many of them belong to the head.
    pub fn read(&mut self, bytes: &[u8]) -> Result<usize, Uncertain> {
        let mut rest = bytes;
        while self.place != Place::Body {
            let Some(end) = memchr::memchr(b'\n', rest) else {
                self.unfinished.extend_from_slice(rest);
                return Ok(bytes.len());
            };
            match std::mem::take(&mut self.unfinished) {
                start if start.is_empty() => self.read_line(&rest[..end])?,
                start => self.read_line(&[&start, &rest[..end]].concat())?,
            }
            rest = &rest[end + 1..];
        }
        Ok(bytes.len() - rest.len())
    }

    /// `Transfer-Encoding` then wins, but RFC 9112 has the connection closed afterwards.
    pub fn is_given_twice(&self) -> bool {
        self.has_length && self.has_transfer_encoding
    }

    fn read_line(&mut self, line: &[u8]) -> Result<(), Uncertain> {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        self.place = match self.place {
            Place::BeforeStatus | Place::Interim if line.is_empty() => Place::BeforeStatus,
            Place::BeforeStatus if line.get("HTTP/1.1 ".len()) != Some(&b'1') => {
                Place::Headers { last_was_framing: false }
            }
            Place::BeforeStatus | Place::Interim => Place::Interim,
            Place::Headers { last_was_framing } if !line.is_empty() => {
                Place::Headers { last_was_framing: self.is_framing(line, last_was_framing)? }
            }
            Place::Headers { .. } | Place::Body => Place::Body,
        };
        Ok(())
    }

    fn is_framing(&mut self, line: &[u8], last_was_framing: bool) -> Result<bool, Uncertain> {
        let start = line.iter().position(u8::is_ascii_graphic).unwrap_or(line.len());
        let is_length = has_name(&line[start..], b"content-length");
        let is_encoding = has_name(&line[start..], b"transfer-encoding");
        self.has_length |= is_length;
        self.has_transfer_encoding |= is_encoding;
        let is_tidy = || line.iter().all(|byte| matches!(byte, b'\t' | b' '..=b'~'));
        match (is_length || is_encoding, last_was_framing && matches!(line[0], b' ' | b'\t')) {
            (false, false) => Ok(false),
            (true, _) if start > 0 => Err(Uncertain),
            _ => is_tidy().then_some(true).ok_or(Uncertain),
        }
    }
}

/// Spaces and control characters may stand between the name and its colon.
fn has_name<const LENGTH: usize>(line: &[u8], name: &[u8; LENGTH]) -> bool {
    let Some((given, rest)) = line.split_first_chunk::<LENGTH>() else { return false };
    // Its last letter rules out nearly every line at once.
    given[LENGTH - 1].to_ascii_lowercase() == name[LENGTH - 1]
        && given.eq_ignore_ascii_case(name)
        && rest.iter().find(|byte| byte.is_ascii_graphic()) == Some(&b':')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_and_the_length_do_not_depend_on_the_pieces() {
        let interim = "\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\n";
        for (lines, is_certain) in [("X: a,\r\n Content-Length\r\n", true), ("X: a\r\n Content-Length: 1\r\n", false)] {
            let head = format!("{interim}{lines}\r\n");
            let answer = format!("{head} Content-Length: in the body\r\n");
            for size in 1..answer.len() {
                let mut framing = Framing::default();
                let length: Result<usize, _> = answer.as_bytes().chunks(size).map(|piece| framing.read(piece)).sum();
                assert_eq!(length.ok(), is_certain.then_some(head.len()), "{size}");
            }
        }
    }
}
