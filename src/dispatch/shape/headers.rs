//! `result_headers`: the headers of an answer that a model may see.

use http::HeaderName;
use http::header::LINK;

use super::notice::Notice;
use crate::dispatch::http::KeptHeaders;
use crate::model::report::HeaderTexts;

const MAX_VALUE_BYTES: usize = 4096;

/// Each with its name as the tool has it.
pub struct ResultHeaders(Vec<(HeaderName, String)>);

impl ResultHeaders {
    pub fn new(names: &[String]) -> Self {
        Self(names.iter().filter_map(|name| Some((name.parse().ok()?, name.clone()))).collect())
    }

    pub fn kept(&self) -> KeptHeaders<'_> {
        KeptHeaders::Named(&self.0)
    }

    pub fn pick(&self, answered: &HeaderTexts, notices: &mut Vec<Notice>) -> HeaderTexts {
        let mut picked = HeaderTexts::new();
        for (name, shown_name) in &self.0 {
            let Some(value) = answered.get(name.as_str()) else { continue };
            notices.extend((name == LINK && has_next_page(value)).then_some(Notice::NextPage));
            notices.extend(
                (value.len() > MAX_VALUE_BYTES).then(|| Notice::HeaderCut(shown_name.clone(), MAX_VALUE_BYTES)),
            );
            picked.insert(shown_name.clone(), value[..value.floor_char_boundary(MAX_VALUE_BYTES)].to_owned());
        }
        picked
    }
}

/// RFC 8288: each link is `<url>` and its parameters, and `rel` can list several relations.
fn has_next_page(links: &str) -> bool {
    let parameters =
        links.split('<').filter_map(|link| link.split_once('>')).flat_map(|(_, rest)| rest.split([';', ',']));
    let named = parameters.filter_map(|parameter| parameter.split_once('='));
    let mut relations = named
        .filter(|(name, _)| name.trim().eq_ignore_ascii_case("rel"))
        .flat_map(|(_, value)| value.split(['"', ' ']));
    relations.any(|relation| relation.eq_ignore_ascii_case("next"))
}
