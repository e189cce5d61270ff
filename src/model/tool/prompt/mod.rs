//! The question that a person is asked before a call runs: the tenant's sentence, and then the arguments that it omits.

mod words;

use std::collections::{HashMap, HashSet};

use self::words::{Speaker, list};
use super::Definition;
use crate::base::json::{Raw, quoted};
use crate::model::schema;

/// About how many bytes of the arguments a prompt shows.
const ROOM: usize = 4000;

enum Piece<'a> {
    Text(&'a str),
    Argument(&'a str),
}

/// The error says what is wrong with the tool's `confirm_prompt`.
pub fn check(tool: &Definition) -> Result<(), String> {
    let Some(sentence) = &tool.confirm_prompt else { return Ok(()) };
    let declared = schema::argument_names(&tool.parameters);
    pieces(sentence).try_for_each(|piece| match piece {
        Piece::Text(text) if text.contains(['{', '}']) => Err("has a brace without its partner".into()),
        Piece::Argument(name) if !declared.contains(name) => {
            Err(format!("names the argument {}, which parameters.properties does not declare", quoted(name)))
        }
        Piece::Text(_) | Piece::Argument(_) => Ok(()),
    })
}

/// `arguments` is an object that has passed the tool's check.
pub fn fill(tool: &Definition, arguments: &Raw) -> String {
    let sentence: Vec<_> = tool.confirm_prompt.iter().flat_map(|sentence| pieces(sentence)).collect();
    let placeholders: Vec<_> = sentence.iter().filter_map(Piece::argument).collect();
    let placed: HashSet<_> = placeholders.iter().copied().collect();
    // A sentence that names an argument many times must not multiply the prompt's size.
    let mut room = ROOM / (1 + placeholders.len() - placed.len());

    let (schema, document) = (tool.parameters.document(), arguments.document());
    let (declared, speaker) = (schema::argument_names(&tool.parameters), Speaker::new(schema.root()));
    let (known, invented): (Vec<_>, Vec<_>) =
        document.root().entries().partition(|(name, _)| declared.contains(name.as_ref()));
    let names = known.iter().map(|(name, _)| name.as_ref());
    let values: HashMap<_, _> = names.clone().zip(speaker.every_value(&known, &mut room)).collect();

    let prompt = String::from_iter(sentence.iter().map(|piece| match *piece {
        Piece::Text(text) => text,
        Piece::Argument(name) => values.get(name).map_or("(not given)", String::as_str),
    }));
    let omitted = names.filter(|name| !placed.contains(name));
    let mut rest: Vec<_> = omitted.map(|name| format!("{} {}", spoken(name), values[name])).collect();
    let count = rest.len() + invented.len();
    rest.extend(speaker.members(&invented, &mut room));
    let rest = list(rest, count);

    match (&tool.confirm_prompt, rest.is_empty()) {
        (Some(_), true) => prompt,
        (Some(_), false) => format!("{prompt} With {rest}."),
        (None, true) => format!("Run {}?", spoken(&tool.name)),
        (None, false) => format!("Run {} with {rest}?", spoken(&tool.name)),
    }
}

impl<'a> Piece<'a> {
    fn argument(&self) -> Option<&'a str> {
        if let Self::Argument(name) = self { Some(name) } else { None }
    }
}

fn pieces(sentence: &str) -> impl Iterator<Item = Piece<'_>> {
    sentence.split_inclusive('}').flat_map(|part| match part.strip_suffix('}').and_then(|part| part.rsplit_once('{')) {
        Some((text, name)) => vec![Piece::Text(text), Piece::Argument(name.trim())],
        None => vec![Piece::Text(part)],
    })
}

/// For a name that the tenant chose.
fn spoken(name: &str) -> String {
    name.replace('_', " ")
}
