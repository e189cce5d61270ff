//! The fields of `auth` that are not plain text, and the rules that OAuth2 sets for them.

use std::mem::take;

use indexmap::IndexMap;

use crate::base::bounded::Text;
use crate::base::json::{self, Kind, Raw, quoted};
use crate::dispatch::credentials::assertion::OWN_CLAIMS;
use crate::model::refusal::Refusal;
use crate::model::tool::auth::{Claims, ClientAuth, KeyPlace, Params};

const MAX_PARAMS: usize = 20;
const MAX_CLAIMS_BYTES: usize = 4096;
pub const MAX_REDIRECT_URIS: usize = 20;
const MAX_URI_BYTES: usize = 2048;
/// What the gateway puts in a request for consent.
const OWN_AUTHORIZE_PARAMS: [&str; 6] =
    ["response_type", "client_id", "redirect_uri", "state", "code_challenge", "code_challenge_method"];

type GivenParams = IndexMap<String, Text<0, 2048>>;

pub struct Lists {
    pub discover: bool,
    pub place: Option<KeyPlace>,
    pub params: GivenParams,
    pub client_auth: Option<ClientAuth>,
    pub claims: Option<Raw>,
    pub authorize_params: GivenParams,
    pub redirect_uris: Option<Vec<String>>,
}

impl Lists {
    /// The names of those that were given.
    pub fn given(&self) -> impl Iterator<Item = &'static str> {
        let Self { discover, place, params, client_auth, claims, authorize_params, redirect_uris } = self;
        let is_given = [
            ("discover", *discover),
            ("in", place.is_some()),
            ("params", !params.is_empty()),
            ("client_auth", client_auth.is_some()),
            ("claims", claims.is_some()),
            ("authorize_params", !authorize_params.is_empty()),
            ("redirect_uris", redirect_uris.is_some()),
        ];
        is_given.into_iter().filter_map(|(name, is_given)| is_given.then_some(name))
    }

    /// `of_the_type` are the fields that this type's requests have beside those of every type.
    pub fn params(&mut self, has_scope: bool, of_the_type: &[&str]) -> Result<Params, Refusal> {
        let own = [&["grant_type", "client_id", "client_secret"], of_the_type].concat();
        checked_params("params", take(&mut self.params), &own, has_scope)
    }

    pub fn authorize_params(&mut self, has_scope: bool) -> Result<Params, Refusal> {
        checked_params("authorize_params", take(&mut self.authorize_params), &OWN_AUTHORIZE_PARAMS, has_scope)
    }

    pub fn claims(&mut self) -> Result<Claims, Refusal> {
        let Some(given) = self.claims.take() else { return Ok(Claims::new()) };
        if given.text().len() > MAX_CLAIMS_BYTES {
            return Err(refusal("claims", &format!("must be at most {MAX_CLAIMS_BYTES} bytes of JSON")));
        }
        let document = given.document();
        if document.root().kind() != Kind::Object || !has_only_short_integers(document.root()) {
            return Err(refusal("claims", "must be an object whose numbers are whole and fit in 64 bits"));
        }
        let claims: Claims = json::decode_node(document.root()).map_err(|error| error.under("auth.claims"))?;
        match claims.keys().find(|name| OWN_CLAIMS.contains(&name.as_str())) {
            Some(name) => Err(refusal("claims", &format!("must not set {}, which auth sets", quoted(name)))),
            None => Ok(claims),
        }
    }

    pub fn redirect_uris(&mut self) -> Result<Option<Vec<String>>, Refusal> {
        let Some(uris) = self.redirect_uris.take() else { return Ok(None) };
        if !(1..=MAX_REDIRECT_URIS).contains(&uris.len()) {
            let problem = format!("must hold 1 to {MAX_REDIRECT_URIS} addresses, not {}; null takes any", uris.len());
            return Err(refusal("redirect_uris", &problem));
        }
        let checked = |(index, uri): (usize, &String)| redirect_uri(&format!("auth.redirect_uris[{index}]"), uri);
        uris.iter().enumerate().map(checked).collect::<Result<_, _>>().map(Some)
    }
}

/// The gateway never requests it, so it need not pass the guard. Providers compare it as text, so it is not normalised.
pub fn redirect_uri(field: &str, given: &str) -> Result<String, Refusal> {
    let uri = given.trim();
    let is_usable = |url: url::Url| url.fragment().is_none() && !matches!(url.scheme(), "javascript" | "data");
    if uri.len() <= MAX_URI_BYTES && !uri.contains(char::is_control) && uri.parse().is_ok_and(is_usable) {
        return Ok(uri.to_owned());
    }
    Err(Refusal::invalid(
        field,
        format!("must be an absolute URL of at most {MAX_URI_BYTES} bytes, without a fragment"),
    ))
}

pub fn check_authorize_url(text: &str, has_scope: bool) -> Result<(), Refusal> {
    let is_own = |name: &str| OWN_AUTHORIZE_PARAMS.contains(&name) || (has_scope && name == "scope");
    let own_name = url::Url::parse(text)
        .ok()
        .and_then(|url| url.query_pairs().map(|(name, _)| name.into_owned()).find(|name| is_own(name)));
    own_name.map_or(Ok(()), |name| {
        Err(refusal("authorize_url", &format!("must not have {name} in its query, which auth sets")))
    })
}

fn checked_params(field: &str, given: GivenParams, own: &[&str], has_scope: bool) -> Result<Params, Refusal> {
    if given.len() > MAX_PARAMS {
        return Err(refusal(field, &format!("must hold at most {MAX_PARAMS} fields, not {}", given.len())));
    }
    let mut params = Params::new();
    for (name, value) in given {
        let name = name.trim();
        let problem = match name.to_ascii_lowercase().as_str() {
            _ if !(1..=128).contains(&name.len()) => "must have names of 1 to 128 bytes".to_owned(),
            lower if own.contains(&lower) => format!("must not set {}, which auth sets", quoted(name)),
            "scope" if has_scope => format!("must not set {}, which auth.scope sets", quoted(name)),
            _ => match params.insert(name.to_owned(), String::from(value).trim().to_owned()) {
                Some(_) => format!("names {} twice", quoted(name)),
                None => continue,
            },
        };
        return Err(refusal(field, &problem));
    }
    Ok(params)
}

fn has_only_short_integers(value: json::Node) -> bool {
    (value.kind() != Kind::Number || value.text().parse::<i64>().is_ok()) && value.items().all(has_only_short_integers)
}

pub fn refusal(name: &str, problem: &str) -> Refusal {
    Refusal::invalid(&format!("auth.{name}"), problem)
}
