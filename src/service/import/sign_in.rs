//! How an integration signs in, chosen from the security schemes that its operations ask for.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::document::{Api, Object, Skip};
use super::parameters::{Input, Place};
use super::schemes::{Key, Scheme, Schemes};
use crate::base::json::quoted;
use crate::model::integration::IntegrationDefinition;
use crate::model::tool::auth::{Auth, KeyPlace};

/// Past these, the rest is ignored.
const MAX_REQUIREMENTS: usize = 32;
const MAX_KEYS: usize = 5;
const MAX_SCOPE_BYTES: usize = 2048;

/// What the operations of one server ask for.
#[derive(Default)]
pub struct Needs {
    /// How many operations need some credential.
    secured: usize,
    /// Each set of schemes that satisfies some operation, by their positions.
    requirements: IndexMap<Vec<usize>, Demand>,
    /// The credentials that are declared as parameters, and whether any operation requires them.
    parameters: IndexMap<Key, bool>,
    /// The quoted names of those among them that no scheme declares.
    guessed: IndexSet<String>,
}

#[derive(Default)]
struct Demand {
    operations: usize,
    /// Of those, the ones that cannot do without a credential.
    secured: usize,
    scopes: IndexSet<String>,
    scope_bytes: usize,
}

#[derive(Default)]
pub struct SignIn {
    schemes: Schemes,
    auth: Option<(Scheme, Value)>,
    headers: IndexMap<String, String>,
    /// Further keys in the query. An integration holds only one, so the runtime gives these.
    pub query_variables: Vec<String>,
    /// Each continues "In the integration, ".
    pub notes: Vec<String>,
}

impl Needs {
    pub fn add<'a>(
        &mut self,
        api: &Api<'a>,
        schemes: &Schemes,
        operation: &Object<'a>,
        inputs: &[Input],
    ) -> Result<(), Skip> {
        let choices = api.list(operation.get("security").or(api.top.get("security")))?;
        let choices: Vec<_> = choices
            .into_iter()
            .take(MAX_REQUIREMENTS)
            .map(|choice| api.object(Some(choice)))
            .collect::<Result<_, _>>()?;
        let is_secured = !choices.is_empty() && choices.iter().all(|choice| !choice.0.is_empty());
        self.secured += usize::from(is_secured);
        let mut counted = Vec::new();
        for choice in choices.iter().filter(|choice| (1..=MAX_KEYS).contains(&choice.0.len())) {
            let positions = choice.0.keys().map(|name| schemes.0.get_index_of(&**name)).collect::<Option<Vec<_>>>();
            let has_room = |positions: &Vec<_>| {
                self.requirements.len() < MAX_REQUIREMENTS || self.requirements.contains_key(positions)
            };
            let Some(positions) = positions.filter(|positions| has_room(positions) && !counted.contains(positions))
            else {
                continue;
            };
            counted.push(positions.clone());
            let demand = self.requirements.entry(positions).or_default();
            (demand.operations, demand.secured) = (demand.operations + 1, demand.secured + usize::from(is_secured));
            for scopes in choice.0.values() {
                api.texts(Some(*scopes))?.iter().for_each(|scope| demand.add_scope(scope.trim()));
            }
        }
        api.charge(inputs.len() * schemes.0.len())?;
        for input in inputs.iter().filter(|input| schemes.is_credential(input)) {
            // A key cannot be sent in a form, but servers that take it there take it in the query too.
            let key = Key::new(if input.place == Place::Body { Place::Query } else { input.place }, &input.name);
            let Some(key) = key.filter(|_| self.parameters.len() < MAX_REQUIREMENTS) else { continue };
            self.guessed.extend((!schemes.declares(input)).then(|| quoted(&key.name)));
            *self.parameters.entry(key).or_default() |= input.required;
        }
        Ok(())
    }

    /// An integration has one way to sign in, so it gets the one that serves the most operations.
    pub fn sign_in(&self, schemes: &Schemes, variables: &str, base_url: &str) -> SignIn {
        let worst_rank = |positions: &[usize]| positions.iter().map(|at| schemes.0[*at].rank()).max();
        let order = |(positions, demand): &(&Vec<usize>, &Demand)| {
            (Reverse(demand.operations), positions.len(), worst_rank(positions))
        };
        let chosen = self.requirements.iter().min_by_key(order);
        let mut needed: Vec<_> =
            chosen.iter().flat_map(|(positions, _)| *positions).map(|at| schemes.0[*at].clone()).collect();
        // Only a key can go beside `auth`, so any other scheme has to be `auth` itself.
        needed.sort_by_key(|scheme| matches!(scheme, Scheme::Key(_)));
        for (key, is_required) in &self.parameters {
            // Some documents declare as a parameter the very token that `auth` sends.
            let is_that_token = key.is_named_like_a_token() && needed.iter().any(Scheme::sends_authorization);
            if needed.is_empty() || (*is_required && !is_that_token && needed.len() < MAX_KEYS) {
                needed.push(Scheme::Key(key.clone()));
            }
        }

        let mut sign_in = SignIn { schemes: schemes.clone(), ..SignIn::default() };
        let scopes = chosen.iter().flat_map(|(_, demand)| &demand.scopes).map(String::as_str);
        let scope = Vec::from_iter(scopes).join(" ");
        needed.into_iter().for_each(|scheme| sign_in.add(scheme, variables, &scope, base_url));
        if !self.guessed.is_empty() {
            let names = Vec::from_iter(self.guessed.iter().map(String::as_str)).join(" and ");
            sign_in
                .notes
                .push(format!("the parameter {names} is taken for a credential by its name, and is not the model's."));
        }
        if let unserved @ 1.. = self.secured - chosen.map_or(0, |(_, demand)| demand.secured) {
            sign_in.notes.push(format!(
                "auth is not what every operation asks for, and {unserved} may be refused. Give those an integration of their own."
            ));
        }
        sign_in
    }
}

impl Demand {
    fn add_scope(&mut self, scope: &str) {
        let fits = self.scope_bytes + scope.len() < MAX_SCOPE_BYTES && !scope.contains(char::is_control);
        if fits && !scope.is_empty() && self.scopes.insert(scope.to_owned()) {
            self.scope_bytes += scope.len() + 1;
        }
    }
}

impl SignIn {
    pub fn is_credential(&self, input: &Input) -> bool {
        let is_header = |name: &String| input.place == Place::Header && name.eq_ignore_ascii_case(input.name.trim());
        self.schemes.is_credential(input)
            || self.key().is_some_and(|key| key.is(input))
            || self.headers.keys().chain(&self.auth_header()).any(is_header)
    }

    /// The key that `auth` sends.
    pub fn key(&self) -> Option<&Key> {
        if let Some((Scheme::Key(key), _)) = &self.auth { Some(key) } else { None }
    }

    /// `definition` gets only what tools are checked against: the names that the credentials take.
    pub fn add_to(&self, fields: &mut Value, definition: &mut IntegrationDefinition) {
        if !self.headers.is_empty() {
            fields["headers"] = json!(self.headers);
        }
        if let Some((_, auth)) = &self.auth {
            fields["auth"] = auth.clone();
        }
        definition.header_names = self.headers.keys().cloned().collect();
        definition.auth =
            self.key().map(|key| key.sent_as(String::new())).map(|(place, name, _)| Auth::ApiKey { place, name });
    }

    fn auth_header(&self) -> Option<String> {
        match &self.auth.as_ref()?.0 {
            Scheme::Key(key) if key.place != Place::Query => Some(key.sent_as(String::new()).1),
            scheme => scheme.sends_authorization().then(|| "Authorization".to_owned()),
        }
    }

    fn add(&mut self, scheme: Scheme, variables: &str, scope: &str, base_url: &str) {
        let key = match (&self.auth, scheme) {
            (None, scheme) => {
                self.notes.extend(match &scheme {
                    Scheme::Key(key) if key.is_authorization() => Some(format!(
                        "{variables}_API_KEY is the whole value of the header Authorization, with any word such as Bearer before the key."
                    )),
                    Scheme::User { .. } => Some("each end user has to consent. For one token that you have, use the auth type bearer.".into()),
                    _ => None,
                });
                self.auth = Some((scheme.clone(), scheme.fields(variables, scope.to_owned(), base_url)));
                return;
            }
            (Some((first, _)), scheme) if *first == scheme => return,
            (Some(_), Scheme::Key(key)) => key,
            (Some(_), _) => {
                return self.notes.push("only the first of two credentials that are needed together is sent.".into());
            }
        };
        match key.sent_as(format!("${{{variables}_API_KEY_{}}}", self.headers.len() + 2)) {
            (KeyPlace::Query, name, _) if !self.query_variables.contains(&name) => {
                self.notes.push(format!("the runtime has to give the further key {} as a variable.", quoted(&name)));
                self.query_variables.push(name);
            }
            (KeyPlace::Header, name, value)
                if !self.headers.keys().chain(&self.auth_header()).any(|sent| sent.eq_ignore_ascii_case(&name)) =>
            {
                self.headers.insert(name, value);
            }
            _ => {}
        }
    }
}
