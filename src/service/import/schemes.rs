//! A document's security schemes, and the `auth` that each becomes.

use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::document::{Api, Object, Skip};
use super::parameters::{Input, Place};
use super::servers::absolute;
use crate::base::json::Node;
use crate::dispatch::webhook::TakenNames;
use crate::model::tool::auth::KeyPlace;
use crate::model::tool::headers::{self, Sending};

/// Any more are ignored.
const MAX_SCHEMES: usize = 64;
/// Documents often declare a credential as a plain parameter. These are such names, without `x-`, case or punctuation.
const TOKEN_NAMES: [&str; 5] = ["authorization", "token", "accesstoken", "authtoken", "apitoken"];
const KEY_NAME: &str = "apikey";

#[derive(Clone, Default)]
pub struct Schemes(pub Rc<IndexMap<String, Scheme>>);

#[derive(Clone, PartialEq)]
pub enum Scheme {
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

impl Schemes {
    /// Those that cannot be read or cannot be sent are left out.
    pub fn of(api: &Api) -> Self {
        let in_components = api.object(api.top.get("components")).ok().and_then(|all| all.get("securitySchemes"));
        let declared = api.object(in_components.or(api.top.get("securityDefinitions"))).unwrap_or_default();
        let read = |(name, node): (_, _)| Some((String::from(name), Scheme::read(api, node).ok()??));
        Self(Rc::new(declared.0.into_iter().take(MAX_SCHEMES).filter_map(read).collect()))
    }

    pub fn is_credential(&self, input: &Input) -> bool {
        let is_named_like_one = match (input.place, plain_name(&input.name).as_str()) {
            (Place::Path | Place::Cookie, _) => false,
            (Place::Body, _) if !input.is_in_form => false,
            // In a query or a form, it is as often the token of a page or of an invitation.
            (Place::Query | Place::Body, "token") => {
                input.description.as_ref().is_some_and(|text| text.to_lowercase().starts_with("auth"))
            }
            (_, name) => name == KEY_NAME || TOKEN_NAMES.contains(&name),
        };
        is_named_like_one || self.declares(input)
    }

    pub fn declares(&self, input: &Input) -> bool {
        self.0.values().any(|scheme| matches!(scheme, Scheme::Key(key) if key.is(input)))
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

    pub fn sends_authorization(&self) -> bool {
        match self {
            Self::Bearer | Self::Basic | Self::ClientCredentials { .. } | Self::User { .. } => true,
            Self::Key(key) => key.is_authorization(),
            Self::Mtls => false,
        }
    }

    /// Among schemes that serve equally many operations, the lowest is the least work to set up and the safest to send.
    pub fn rank(&self) -> u8 {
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

    pub fn fields(&self, variables: &str, scope: String, base_url: &str) -> Value {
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
    pub fn new(place: Place, name: &str) -> Option<Self> {
        let can_be_sent = match place {
            Place::Header | Place::Cookie => headers::parse_name(name, Sending::Envelope).is_ok(),
            Place::Query => (1..=128).contains(&name.trim().len()),
            Place::Path | Place::Body => false,
        };
        can_be_sent.then(|| Self { place, name: name.trim().to_owned() })
    }

    /// Many frameworks read a form's fields and the query's as one set.
    pub fn is(&self, input: &Input) -> bool {
        match (self.place, input.place) {
            (Place::Query, Place::Query) => TakenNames::new([&self.name]).collide_with(&input.name),
            (Place::Query, Place::Body) => input.is_in_form && TakenNames::new([&self.name]).collide_with(&input.name),
            (own, place) => own == place && self.name.eq_ignore_ascii_case(input.name.trim()),
        }
    }

    pub fn is_authorization(&self) -> bool {
        self.place == Place::Header && self.name.eq_ignore_ascii_case("authorization")
    }

    pub fn is_named_like_a_token(&self) -> bool {
        TOKEN_NAMES.contains(&plain_name(&self.name).as_str())
    }

    pub fn sent_as(&self, secret: String) -> (KeyPlace, String, String) {
        match self.place {
            Place::Query => (KeyPlace::Query, self.name.clone(), secret),
            Place::Cookie => (KeyPlace::Header, "Cookie".to_owned(), format!("{}={secret}", self.name)),
            _ => (KeyPlace::Header, self.name.clone(), secret),
        }
    }
}

fn plain_name(name: &str) -> String {
    let lower = name.trim().to_ascii_lowercase();
    lower.strip_prefix("x-").unwrap_or(&lower).replace(['-', '_'], "")
}
