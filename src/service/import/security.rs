//! How an integration signs in, chosen from the security schemes that its operations ask for.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::document::{Api, Object, Skip};
use super::hosts::absolute;
use super::parameters::{Input, Place};
use crate::base::json::{Node, quoted};
use crate::dispatch::webhook::TakenNames;
use crate::model::integration::IntegrationDefinition;
use crate::model::tool::auth::{Auth, KeyPlace};
use crate::model::tool::headers::{self, Sending};

/// Past these, the rest is ignored.
const MAX_SCHEMES: usize = 64;
const MAX_REQUIREMENTS: usize = 32;
const MAX_KEYS: usize = 5;
const MAX_SCOPE_BYTES: usize = 2048;
/// Documents often declare a credential as a plain parameter. These are such names, without `x-`, case or punctuation.
const TOKEN_NAMES: [&str; 5] = ["authorization", "token", "accesstoken", "authtoken", "apitoken"];
const KEY_NAME: &str = "apikey";

#[derive(Clone, Default)]
pub struct Schemes(IndexMap<String, Scheme>);

#[derive(Clone, PartialEq)]
enum Scheme {
    /// Also any flow that ends in a token and that the gateway cannot run.
    Bearer,
    Key(Key),
    ClientCredentials {
        token_url: String,
    },
    Basic,
    Mtls,
    User {
        authorize_url: String,
        token_url: String,
    },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub place: Place,
    pub name: String,
}

/// What the operations of one server ask for.
#[derive(Default)]
pub struct Needs {
    /// How many operations need some credential.
    secured: usize,
    /// Each set of schemes that satisfies some operation, by their positions.
    requirements: IndexMap<Vec<usize>, Demand>,
    /// The credentials that are declared as parameters, and whether any operation requires them.
    parameters: IndexMap<Key, bool>,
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

impl Schemes {
    /// Those that cannot be read or cannot be sent are left out.
    pub fn of(api: &Api) -> Self {
        let in_components = api.object(api.top.get("components")).ok().and_then(|all| all.get("securitySchemes"));
        let declared = api.object(in_components.or(api.top.get("securityDefinitions"))).unwrap_or_default();
        let read = |(name, node): (_, _)| Some((String::from(name), Scheme::read(api, node).ok()??));
        Self(declared.0.into_iter().take(MAX_SCHEMES).filter_map(read).collect())
    }

    fn is_credential(&self, input: &Input) -> bool {
        let is_declared = |scheme: &Scheme| matches!(scheme, Scheme::Key(key) if key.is(input));
        let is_named_like_one = match (input.place, plain_name(&input.name).as_str()) {
            (Place::Path | Place::Cookie, _) => false,
            (Place::Body, _) if !input.is_parameter => false,
            // In a query or a form, it is as often the token of a page or of an invitation.
            (Place::Query | Place::Body, "token") => {
                input.description.as_ref().is_some_and(|text| text.to_lowercase().starts_with("auth"))
            }
            (_, name) => name == KEY_NAME || TOKEN_NAMES.contains(&name),
        };
        is_named_like_one || self.0.values().any(is_declared)
    }
}

impl Scheme {
    fn read<'a>(api: &Api<'a>, node: Node<'a>) -> Result<Option<Self>, Skip> {
        let scheme = api.resolved(Some(node))?;
        Ok(match (scheme.word("type").as_str(), scheme.word("scheme").as_str()) {
            ("http", "bearer") | ("openidconnect", _) => Some(Self::Bearer),
            ("http", "basic") | ("basic", _) => Some(Self::Basic),
            ("http", "digest" | "negotiate") => None,
            // Any other word of HTTP's, such as `Token`, is a part of the header's value.
            ("http", _) => Key::new(Place::Header, "Authorization").map(Self::Key),
            ("mutualtls", _) => Some(Self::Mtls),
            ("apikey", _) => Place::named(&scheme.word("in"))
                .zip(scheme.text("name"))
                .and_then(|(place, name)| Key::new(place, &name))
                .map(Self::Key),
            ("oauth2", _) => Some(Self::oauth2(api, &scheme)?),
            _ => None,
        })
    }

    /// Swagger has one flow in a scheme, and OpenAPI 3 any number.
    fn oauth2<'a>(api: &Api<'a>, scheme: &Object<'a>) -> Result<Self, Skip> {
        let flows = api.object(scheme.get("flows"))?;
        let url = |name: &str, old_name: &str, key: &str| {
            let own = (scheme.word("flow") == old_name).then(|| scheme.text(key)).flatten();
            let url = api.object(flows.get(name))?.text(key).or(own);
            Ok(url.map(|url| url.trim().to_owned()).filter(|url| (1..=2048).contains(&url.len())))
        };
        let user_url = |key| url("authorizationCode", "accesscode", key);
        Ok(
            match (
                url("clientCredentials", "application", "tokenUrl")?,
                user_url("authorizationUrl")?,
                user_url("tokenUrl")?,
            ) {
                (Some(token_url), ..) => Self::ClientCredentials { token_url },
                (None, Some(authorize_url), Some(token_url)) => Self::User { authorize_url, token_url },
                _ => Self::Bearer,
            },
        )
    }

    /// Among schemes that serve equally many operations, the lowest is the least work to set up and the safest to send.
    fn rank(&self) -> u8 {
        match self {
            Self::Bearer => 0,
            Self::Key(key) if key.is_authorization() => 1,
            Self::Key(Key { place: Place::Header, .. }) => 2,
            Self::ClientCredentials { .. } => 3,
            Self::Basic => 4,
            Self::Key(_) => 5,
            Self::Mtls => 6,
            Self::User { .. } => 7,
        }
    }

    fn fields(&self, variables: &str, scope: String, base_url: &str) -> Value {
        let secret = |name: &str| format!("${{{variables}_{name}}}");
        let client = |auth_type: &str, token_url: &str| {
            json!({"type": auth_type, "token_url": absolute(token_url, base_url),
                   "client_id": secret("CLIENT_ID"), "client_secret": secret("CLIENT_SECRET")})
        };
        let mut auth = match self {
            Self::Bearer => return json!({"type": "bearer", "token": secret("TOKEN")}),
            Self::Basic => {
                return json!({"type": "basic", "username": secret("USERNAME"), "password": secret("PASSWORD")});
            }
            Self::Mtls => {
                return json!({"type": "mtls", "certificate": secret("CERTIFICATE"), "private_key": secret("PRIVATE_KEY")});
            }
            Self::Key(key) => {
                let (place, name, value) = key.sent_as(secret("API_KEY"));
                return json!({"type": "api_key", "in": place, "name": name, "value": value});
            }
            Self::ClientCredentials { token_url } => client("oauth2_client_credentials", token_url),
            Self::User { authorize_url, token_url } => {
                let mut auth = client("oauth2_user", token_url);
                auth["authorize_url"] = absolute(authorize_url, base_url).into();
                auth
            }
        };
        if !scope.is_empty() {
            auth["scope"] = scope.into();
        }
        auth
    }
}

impl Key {
    /// `None` if it cannot be sent. A legal header name holds no brace, and so cannot bring a `${NAME}` into a secret.
    fn new(place: Place, name: &str) -> Option<Self> {
        let can_be_sent = match place {
            Place::Header | Place::Cookie => headers::parse_name(name, Sending::Envelope).is_ok(),
            Place::Query => (1..=128).contains(&name.trim().len()),
            Place::Path | Place::Body => false,
        };
        can_be_sent.then(|| Self { place, name: name.trim().to_owned() })
    }

    /// Many frameworks read a form's fields and the query's as one set.
    fn is(&self, input: &Input) -> bool {
        match (self.place, input.place) {
            (Place::Query, Place::Query) => TakenNames::new([&self.name]).collide_with(&input.name),
            (Place::Query, Place::Body) => input.is_in_form && TakenNames::new([&self.name]).collide_with(&input.name),
            (own, place) => own == place && self.name.eq_ignore_ascii_case(input.name.trim()),
        }
    }

    fn is_authorization(&self) -> bool {
        self.place == Place::Header && self.name.eq_ignore_ascii_case("authorization")
    }

    fn sent_as(&self, secret: String) -> (KeyPlace, String, String) {
        match self.place {
            Place::Query => (KeyPlace::Query, self.name.clone(), secret),
            Place::Cookie => (KeyPlace::Header, "Cookie".to_owned(), format!("{}={secret}", self.name)),
            _ => (KeyPlace::Header, self.name.clone(), secret),
        }
    }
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
            if let Some(key) = Key::new(input.place, &input.name).filter(|_| self.parameters.len() < MAX_REQUIREMENTS) {
                *self.parameters.entry(key).or_default() |= input.required;
            }
        }
        Ok(())
    }

    /// An integration has one way to sign in, so it gets the one that serves the most operations.
    pub fn sign_in(&self, schemes: &Schemes, variables: &str, base_url: &str) -> SignIn {
        let worst_rank = |positions: &[usize]| positions.iter().map(|at| schemes.0[*at].rank()).max();
        let order = |(positions, demand): &(&Vec<usize>, &Demand)| {
            (usize::MAX - demand.operations, positions.len(), worst_rank(positions))
        };
        let chosen = self.requirements.iter().min_by_key(order);
        let mut needed: Vec<_> =
            chosen.iter().flat_map(|(positions, _)| *positions).map(|at| schemes.0[*at].clone()).collect();
        // Only a key can go beside `auth`, so any other scheme has to be `auth` itself.
        needed.sort_by_key(|scheme| matches!(scheme, Scheme::Key(_)));
        for (key, is_required) in &self.parameters {
            let has_token = needed.iter().any(|scheme| !matches!(scheme, Scheme::Key(key) if !key.is_authorization()));
            let is_that_token = has_token && TOKEN_NAMES.contains(&plain_name(&key.name).as_str());
            if needed.is_empty() || (*is_required && !is_that_token && needed.len() < MAX_KEYS) {
                needed.push(Scheme::Key(key.clone()));
            }
        }

        let mut sign_in = SignIn { schemes: schemes.clone(), ..SignIn::default() };
        let scopes = chosen.iter().flat_map(|(_, demand)| &demand.scopes).map(String::as_str);
        let scope = Vec::from_iter(scopes).join(" ");
        needed.into_iter().for_each(|scheme| sign_in.add(scheme, variables, &scope, base_url));
        if let unserved @ 1.. = self.secured - chosen.map_or(0, |(_, demand)| demand.secured) {
            sign_in.notes.push(format!(
                "{unserved} of the operations ask for a credential that it does not send. If they are refused, give them an \
                 integration of their own."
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
            Scheme::Key(Key { place: Place::Query, .. }) | Scheme::Mtls => None,
            Scheme::Key(key) => Some(key.sent_as(String::new()).1),
            _ => Some("Authorization".to_owned()),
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

fn plain_name(name: &str) -> String {
    let lower = name.trim().to_ascii_lowercase();
    lower.strip_prefix("x-").unwrap_or(&lower).replace(['-', '_'], "")
}
