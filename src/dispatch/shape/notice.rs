//! The sentences that tell a model what it is not seeing of an answer.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use crate::base::json::quoted;
use crate::dispatch::redact::REDACTED;

pub enum Notice {
    /// With the charset that the answer was read in.
    Undecodable(&'static str),
    UnknownCharset,
    EmptiedByFilter,
    Redacted,
    NextPage,
    /// With how many images, sounds or files an MCP result had beside its structured content.
    OtherContent(usize),
    /// With the reason, which continues "The page".
    PageCut(&'static str),
    PageFetchedAnew,
    /// With the header's name, and the cap in bytes.
    HeaderCut(String, usize),
    /// With the cap, in bytes.
    Cut(usize),
    Shrunk {
        losses: Vec<Loss>,
        has_more: bool,
    },
}

/// An entry of a result's `dropped`.
#[derive(Serialize)]
pub struct Loss {
    pub path: String,
    pub unit: &'static str,
    pub kept: usize,
    pub dropped: usize,
}

impl Display for Notice {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Undecodable(charset) => write!(
                out,
                "Some of the answer could not be decoded as {charset}, and is shown as \u{fffd}; the text around that may \
                 be garbled too."
            ),
            Self::UnknownCharset => {
                write!(out, "The answer's charset could not be decoded, so its text may be garbled.")
            }
            Self::EmptiedByFilter => {
                write!(out, "The answer was not empty, but had none of the fields that this tool's filter keeps.")
            }
            Self::Redacted => write!(out, "The answer held a credential, which is shown as {REDACTED}."),
            Self::NextPage => write!(out, "The answer has a next page, which its Link header names."),
            Self::OtherContent(count) => {
                write!(out, "The answer also held content that is not text, and is not shown: {count} in all.")
            }
            Self::PageCut(reason) => write!(out, "The page {reason}, so its text ends early."),
            Self::PageFetchedAnew => {
                write!(out, "The page was fetched again for this part; if it has changed, the parts may not join up.")
            }
            Self::HeaderCut(name, max_bytes) => write!(out, "The header {name} was cut at {max_bytes} bytes."),
            Self::Cut(max_bytes) => write!(out, "The answer was cut at {max_bytes} bytes, and the rest is not shown."),
            Self::Shrunk { losses, has_more } => {
                write!(out, "The answer was shrunk to fit")?;
                for (index, Loss { path, unit, kept, dropped }) in losses.iter().enumerate() {
                    let place = if path.is_empty() { "the top level".to_owned() } else { quoted(path) };
                    let separator = if index == 0 { ':' } else { ';' };
                    write!(out, "{separator} {place} lost {dropped} of {} {unit}", kept + dropped)?;
                }
                write!(out, "{}.", if *has_more { "; and other parts lost something too" } else { "" })
            }
        }
    }
}
