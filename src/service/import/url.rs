//! An operation's path as a tool's `url`.

use indexmap::IndexMap;

use super::document::Skip;
use super::operations::Operation;
use super::parameters::{Input, Place, Writing};
use crate::base::json::quoted;
use crate::dispatch::webhook::placeholders;
use crate::infra::egress::MAX_URL_CHARS;

pub struct Url {
    pub text: String,
    /// The names in its own query.
    pub query_names: Vec<String>,
}

impl Url {
    /// Leaves in `declared` one path parameter for each placeholder, under a name that a placeholder may have.
    pub fn of<'a>(operation: &Operation<'a>, declared: &mut Vec<Input<'a>>) -> Result<Self, Skip> {
        let written = Some(operation.path).filter(|key| key.text().len() <= MAX_URL_CHARS).and_then(|key| key.as_str());
        let written =
            written.ok_or_else(|| Skip(format!("Its path is not a text of at most {MAX_URL_CHARS} bytes.")))?;
        // Documents tell two operations on one path apart by a fragment, or by a query.
        let written = written.trim().split('#').next().unwrap_or_default();
        let (mut rest, query) = written.split_once('?').unwrap_or((written, ""));
        let in_path: Vec<_> = declared.extract_if(.., |input| input.place == Place::Path).collect();
        let (mut text, mut used) = (String::from(if rest.starts_with('/') { "" } else { "/" }), IndexMap::new());
        while let Some((before, (name, after))) =
            rest.split_once('{').and_then(|(before, open)| Some((before, open.split_once('}')?)))
        {
            let bare = name.split('=').next().unwrap_or(name).trim_matches(['+', '*', ' ']);
            let known =
                in_path.iter().find(|input| input.name == name).or(in_path.iter().find(|input| input.name == bare));
            let mut input = known.cloned().map_or_else(|| Input::new(Place::Path, bare, true, Vec::new()), Ok)?;
            let start = match input.writing {
                Writing::Label => ".".to_owned(),
                Writing::Matrix => format!(";{}=", input.name),
                _ => String::new(),
            };
            if placeholders(&format!("{{{}}}", input.name)).next() != Some(&input.name) {
                input.name = bare.replace(|symbol: char| !symbol.is_alphanumeric(), "_");
            }
            text.extend([before, &start, "{", &input.name, "}"]);
            if used.insert(input.name.clone(), (name, input)).is_some_and(|(other, _)| other != name) {
                return Err(Skip(format!("Its placeholder {} cannot be told from another.", quoted(name))));
            }
            rest = after;
        }
        text += rest;
        declared.splice(..0, used.into_values().map(|(_, input)| Input { is_parameter: true, ..input }));

        let fixed: Vec<_> = query.split('&').filter(|pair| !pair.is_empty() && !pair.contains('{')).collect();
        let query = fixed.join("&");
        let query_names = url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name.into_owned()).collect();
        Ok(Self { text: if query.is_empty() { text } else { format!("{text}?{query}") }, query_names })
    }
}
