//! The servers that operations are sent to, each of which becomes an integration.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::document::{Api, Skip};
use super::operations::Operation;
use super::options::Options;
use super::parameters;
use super::schemes::Schemes;
use super::servers::{absolute, server_of};
use super::sign_in::{Needs, SignIn};
use crate::dispatch::webhook::BaseUrl;
use crate::infra::config::is_own_variable;
use crate::model::integration::IntegrationRecord;

const MAX_HOSTS: usize = 200;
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

fn integration_name(given: &str, server: usize) -> String {
    let number = if server == 0 { String::new() } else { format!("_{}", server + 1) };
    format!("{}{number}", &given[..given.len().min(64 - number.len())])
}

/// What the names in `${NAME}` start with. They never come from the document, which could then ask for any variable.
fn variable_prefix(integration: &str) -> String {
    let prefix = integration.to_ascii_uppercase().replace('-', "_");
    if is_own_variable(&format!("{prefix}_KEY")) { format!("API_{prefix}") } else { prefix }
}
