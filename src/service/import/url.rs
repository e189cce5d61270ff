//! An operation's path as a tool's `url`. Documents write placeholders in the syntax of their frameworks too.

use indexmap::IndexMap;

use super::document::{Api, Skip};
use super::operations::Operation;
use super::parameters::{Input, Place, Writing};
use super::schema::Merged;
use crate::base::json::quoted;
use crate::dispatch::webhook::placeholders;
use crate::infra::egress::MAX_URL_CHARS;

pub struct Url {
    pub text: String,
    /// The names in its own query.
    pub query_names: Vec<String>,
}

struct PathWriter<'a, 'b> {
    api: &'b Api<'a>,
    declared: &'b [Input<'a>],
    text: String,
    /// By the names of their placeholders in `text`.
    used: IndexMap<String, Input<'a>>,
    remarks: &'b mut Vec<String>,
}

impl Url {
    /// Leaves in `inputs` one path parameter for each placeholder, under a name that a placeholder may have.
    pub fn of<'a>(
        api: &Api<'a>,
        operation: &Operation<'a>,
        inputs: &mut Vec<Input<'a>>,
        remarks: &mut Vec<String>,
    ) -> Result<Self, Skip> {
        let written = Some(operation.path).filter(|key| key.text().len() <= MAX_URL_CHARS).and_then(|key| key.as_str());
        let written =
            written.ok_or_else(|| Skip(format!("Its path is not a text of at most {MAX_URL_CHARS} bytes.")))?;
        // Documents tell two operations on one path apart by a fragment. RFC 6570's `{?a,b}` only lists the query's names.
        let written = written.trim().split('#').next().unwrap_or_default().split("{?").next().unwrap_or_default();
        let declared: Vec<_> = inputs.extract_if(.., |input| input.place == Place::Path).collect();
        api.charge(declared.len() * written.len() / 16)?;
        let mut writer = PathWriter { api, declared: &declared, text: String::new(), used: IndexMap::new(), remarks };
        let query = writer.write(written)?;
        let PathWriter { mut text, used, .. } = writer;
        inputs.splice(..0, used.into_values());

        // A pair such as `id={id}` becomes a parameter of the query.
        let (templated, fixed): (Vec<_>, Vec<_>) = query.split_terminator('&').partition(|pair| pair.contains('{'));
        for (name, value) in templated.into_iter().filter_map(|pair| pair.split_once('=')) {
            let in_path = declared.iter().find(|input| input.name == value.trim_matches(['{', '}']));
            if let Some(input) =
                in_path.filter(|_| !inputs.iter().any(|other| other.place == Place::Query && other.name == name))
            {
                inputs.push(Input { place: Place::Query, ..input.clone().renamed(name) });
            }
        }
        let query = fixed.join("&");
        text.extend((!query.is_empty()).then(|| format!("?{query}")));
        Ok(Self {
            text,
            query_names: url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name.into()).collect(),
        })
    }
}

impl<'a> PathWriter<'a, '_> {
    /// Gives what follows the path's `?`.
    fn write<'t>(&mut self, written: &'t str) -> Result<&'t str, Skip> {
        let mut rest = written.trim_start_matches('/');
        self.text.push('/');
        while let Some(symbol) = rest.chars().next().filter(|symbol| *symbol != '?') {
            let (length, inside) = match symbol {
                '{' => closing_brace(rest).map_or((1, None), |end| (end + 1, Some(&rest[1..end]))),
                // Express writes `/orders/:id`.
                ':' if self.text.ends_with('/') => {
                    let name = rest[1..].split(['/', '?', '.']).next().filter(|name| self.declared_as(name).is_some());
                    (1 + name.map_or(0, str::len), name)
                }
                _ => (symbol.len_utf8(), None),
            };
            match inside {
                Some(inside) => self.write_placeholder(inside)?,
                None => self.text.push(symbol),
            }
            rest = &rest[length..];
        }
        Ok(rest.strip_prefix('?').unwrap_or(rest))
    }

    /// `inside` may be `id`, `id:[0-9]+`, `+name` or `name=shelves/*`.
    fn write_placeholder(&mut self, inside: &str) -> Result<(), Skip> {
        let name = inside.split(['=', ':']).next().unwrap_or(inside).trim_matches(['+', '*', '?', ' ']);
        let known = self.declared_as(inside).or(self.declared_as(name)).cloned();
        let input = known.map_or_else(|| Input::new(Place::Path, name, true, Vec::new()), Ok)?;
        let input = Input { is_parameter: true, ..input };
        let is_many_segments = inside.starts_with(['+', '*']) || inside.ends_with(['+', '*']) || inside.contains('/');
        let pattern = Merged::of(self.api, &input.schemas)?.pattern().filter(|_| is_many_segments);
        let of_pattern = pattern.map(|pattern| pattern.trim_matches(['^', '$']).replace("[^/]+", "*"));
        let template = inside.split_once('=').map(|(_, template)| template.to_owned()).or(of_pattern);
        let is_plain = |template: &String| {
            template.chars().all(|symbol| symbol.is_ascii_alphanumeric() || "/*_-".contains(symbol))
        };
        if let Some(template) = template.filter(|template| is_plain(template) && template.contains('/')) {
            return self.write_segments(&input, &template);
        }
        if is_many_segments && !inside.contains(':') {
            self.remarks.push(format!("sends a slash in its {} as %2F", input.label()));
        }
        match input.writing {
            Writing::Label => self.text.push('.'),
            Writing::Matrix => self.text.extend([";", &input.name, "="]),
            _ => {}
        }
        let is_legal = placeholders(&format!("{{{}}}", input.name)).next() == Some(&input.name);
        let legal = name.replace(|symbol: char| !symbol.is_alphanumeric(), "_");
        self.add(if is_legal { input } else { input.renamed(&legal) })
    }

    /// A mapping encodes every slash in a value. So each `*` of `shelves/*/books/*` is an argument, named as what precedes it.
    fn write_segments(&mut self, whole: &Input<'a>, template: &str) -> Result<(), Skip> {
        let mut previous = whole.name.as_str();
        for (index, segment) in template.split('/').enumerate() {
            self.text.push_str(if index > 0 { "/" } else { "" });
            if !segment.contains('*') {
                self.text.push_str(segment);
                previous = segment;
                continue;
            }
            let name = format!("{previous}_id");
            let name = if self.used.contains_key(&name) { format!("{name}_{}", self.used.len()) } else { name };
            self.add(Input { schemas: Vec::new(), description: None, ..whole.clone().renamed(&name) })?;
        }
        Ok(())
    }

    fn add(&mut self, input: Input<'a>) -> Result<(), Skip> {
        self.text.extend(["{", &input.name, "}"]);
        let (name, origin) = (input.name.clone(), input.made_from.clone());
        match self.used.insert(name.clone(), input) {
            Some(other) if other.made_from != origin => {
                Err(Skip(format!("Two of its placeholders would be named {}.", quoted(&name))))
            }
            _ => Ok(()),
        }
    }

    fn declared_as(&self, name: &str) -> Option<&Input<'a>> {
        self.declared.iter().find(|input| input.name == name)
    }
}

/// `text` starts with a brace. A pattern in a placeholder can have braces of its own.
fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}
