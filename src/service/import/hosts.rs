//! The servers that operations are sent to, each of which becomes an integration.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::document::{Api, Object, Skip};
use super::operations::Operation;
use super::options::Options;
use super::parameters;
use super::security::{Needs, Schemes, SignIn};
use crate::dispatch::webhook::BaseUrl;
use crate::infra::config::is_own_variable;
use crate::infra::egress::MAX_URL_CHARS;
use crate::model::integration::IntegrationRecord;

const MAX_HOSTS: usize = 200;
const MAX_VARIABLE_BYTES: usize = 256;
/// Tools are checked against this while `base_url` is still to be filled in.
const STAND_IN_URL: &str = "https://stand-in.invalid";

pub struct Hosts<'a, 'b> {
    api: &'b Api<'a>,
    options: &'b Options,
    schemes: Schemes,
    /// By the position of their servers in the document.
    hosts: IndexMap<usize, (String, Needs)>,
}

pub struct Integration {
    /// As the library file has it.
    pub fields: Value,
    pub notes: Vec<String>,
    /// What its tools are checked against.
    pub record: IntegrationRecord,
    pub sign_in: SignIn,
}

impl<'a, 'b> Hosts<'a, 'b> {
    pub fn new(api: &'b Api<'a>, options: &'b Options) -> Self {
        let own = options.base_url.clone().or_else(|| server_of(api, &[]).ok()).unwrap_or_default();
        Self { api, options, schemes: Schemes::of(api), hosts: [(0, (own, Needs::default()))].into() }
    }

    /// Gives the position that the operation's integration will have.
    pub fn add(&mut self, operation: &Operation<'a>) -> Result<usize, Skip> {
        let (server, url) = &operation.server;
        if self.hosts.len() == MAX_HOSTS && !self.hosts.contains_key(server) {
            return Err(Skip(format!("It has a server of its own, and there are {MAX_HOSTS} already.")));
        }
        let fields = self.api.resolved(Some(operation.node))?;
        let parameters = parameters::declared(self.api, operation, &fields)?;
        let entry = self.hosts.entry(*server);
        let position = entry.index();
        let (_, needs) = entry.or_insert_with(|| (url.to_string(), Needs::default()));
        needs.add(self.api, &self.schemes, &fields, &parameters).map(|()| position)
    }

    pub fn into_integrations(self) -> Vec<Integration> {
        let own_url = self.hosts[0].0.clone();
        // A document must not be able to have the secret of one origin sent to another.
        let mut variables_of_origin = IndexMap::new();
        let integration = |(server, (url, needs)): (usize, (String, Needs))| {
            let name = integration_name(&self.options.integration, server);
            let base_url = if server == 0 { url } else { absolute(&url, &own_url) };
            let origin = BaseUrl::parse(&base_url).map(|base| base.0.origin.to_string());
            let key = origin.clone().unwrap_or_else(|_| name.clone());
            let variables = variables_of_origin.entry(key).or_insert_with(|| variable_prefix(&name));
            let mut sign_in = needs.sign_in(&self.schemes, variables, &base_url);

            let mut notes = Vec::new();
            let mut fields = json!({"name": name, "base_url": base_url});
            if origin.is_err() {
                notes.push(format!("Fill in the base_url of {name}: the document does not give a whole address."));
            }
            notes.extend(sign_in.notes.drain(..).map(|note| format!("In {name}, {note}")));
            let mut record = IntegrationRecord::new("");
            record.definition.base_url = if origin.is_ok() { base_url } else { STAND_IN_URL.to_owned() };
            record.definition.name = name;
            sign_in.add_to(&mut fields, &mut record.definition);
            Integration { fields, notes, record, sign_in }
        };
        self.hosts.into_iter().map(integration).collect()
    }
}

/// The first of `levels` that names servers decides, and else the document. The URL may be relative, or empty.
pub fn server_of<'a>(api: &Api<'a>, levels: &[&Object<'a>]) -> Result<String, Skip> {
    for level in levels.iter().copied().chain([&api.top]) {
        let urls = api.list(level.get("servers"))?.into_iter().map(|server| filled_in(api, &api.object(Some(server))?));
        let urls: Vec<_> = urls.filter_map(Result::transpose).collect::<Result<_, _>>()?;
        if let Some(url) = urls.iter().find(|url| url.starts_with("https://")).or(urls.first()) {
            return Ok(tidied(url));
        }
    }
    let [host, path] = ["host", "basePath"].map(|key| api.top.text(key).unwrap_or_default());
    api.charge((host.len() + path.len()) / 8)?;
    let (host, path) = (host.trim().trim_end_matches('/'), path.trim().trim_start_matches('/'));
    let schemes = api.texts(api.top.get("schemes"))?;
    let is_plain = !schemes.is_empty() && schemes.iter().all(|scheme| !scheme.eq_ignore_ascii_case("https"));
    Ok(tidied(&match host {
        "" => format!("/{path}"),
        _ if host.contains("://") => format!("{host}/{path}"),
        _ => format!("{}://{host}/{path}", if is_plain { "http" } else { "https" }),
    }))
}

/// `url`, which the document may give relative to `base`. It stays as it is while `base` is unknown.
pub fn absolute(url: &str, base: &str) -> String {
    match url::Url::parse(&format!("{base}/")).and_then(|base| base.join(url)) {
        Ok(joined) if !url.contains("://") => joined.as_str().trim_end_matches('/').to_owned(),
        _ => url.to_owned(),
    }
}

/// Each variable takes its default, or else its first choice. One that has neither stays, to be filled in.
fn filled_in<'a>(api: &Api<'a>, server: &Object<'a>) -> Result<Option<String>, Skip> {
    let Some(mut url) = server.text("url").map(|url| url.trim().to_owned()) else { return Ok(None) };
    for (name, variable) in api.object(server.get("variables"))?.0 {
        let variable = api.object(Some(variable))?;
        let value = variable.text("default").or(api.texts(variable.get("enum"))?.into_iter().next());
        api.charge(url.len() / 8)?;
        if let Some(value) = value.filter(|value| value.len() <= MAX_VARIABLE_BYTES && url.len() <= MAX_URL_CHARS) {
            url = url.replace(&format!("{{{name}}}"), &value);
        }
    }
    Ok(Some(if url.starts_with("//") { format!("https:{url}") } else { url }))
}

fn tidied(url: &str) -> String {
    if url.len() > MAX_URL_CHARS { String::new() } else { url.trim_end_matches('/').to_owned() }
}

fn integration_name(given: &str, server: usize) -> String {
    let number = if server == 0 { String::new() } else { format!("_{}", server + 1) };
    format!("{}{number}", &given[..given.len().min(64 - number.len())])
}

/// What the names in `${NAME}` start with. They never come from the document, which could then ask for any variable.
fn variable_prefix(integration: &str) -> String {
    let prefix = integration.to_ascii_uppercase().replace('-', "_");
    if is_own_variable(&format!("{prefix}_KEY")) { format!("API_{prefix}") } else { prefix }
}
