//! `auth` as it is sent, and its split into what is shown and what is sealed.

use indexmap::IndexMap;
use serde::Deserialize;
use utoipa::ToSchema;

use super::oauth_fields::{self, Lists, refusal};
use crate::base::bounded::Text;
use crate::base::json::{Raw, present};
use crate::dispatch::credentials::Credential;
use crate::infra::egress::{Identity, ToolUrl};
use crate::model::id::RuntimeId;
use crate::model::refusal::Refusal;
use crate::model::tool::auth::{Auth, AuthSecrets, AuthType, ClientAuth, KeyPlace};
use crate::model::tool::headers::{self, Sending};

/// Each type takes only its own fields. Secrets are never shown again.
#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AuthFields {
    #[serde(rename = "type")]
    pub auth_type: AuthType,
    /// For `bearer`. Secret.
    #[schema(value_type = Option<String>, max_length = 8000)]
    token: Option<Text<0, 8000>>,
    /// For `basic`, like the next.
    #[schema(value_type = Option<String>, max_length = 1024)]
    username: Option<Text<0, 1024>>,
    /// Secret. If it is empty, the user name is the secret.
    #[schema(value_type = Option<String>, max_length = 4096)]
    password: Option<Text<0, 4096>>,
    /// For `api_key`, like the next two.
    #[serde(rename = "in")]
    place: Option<KeyPlace>,
    #[schema(value_type = Option<String>, max_length = 128)]
    name: Option<Text<0, 128>>,
    /// Secret.
    #[schema(value_type = Option<String>, max_length = 2048)]
    value: Option<Text<0, 2048>>,
    /// For `mtls`: PEM, the client's own certificate first.
    #[schema(value_type = Option<String>, max_length = 32768)]
    certificate: Option<Text<0, 32_768>>,
    /// For `mtls` and `oauth2_jwt_bearer`: PEM. Secret.
    #[schema(value_type = Option<String>, max_length = 32768)]
    private_key: Option<Text<0, 32_768>>,
    /// For all OAuth2 types, like the next five. It passes the guard.
    token_url: Option<String>,
    #[schema(value_type = Option<String>, max_length = 2048)]
    client_id: Option<Text<0, 2048>>,
    /// Secret. Null says that there is none.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>, max_length = 4096)]
    client_secret: Option<Option<Text<0, 4096>>>,
    #[schema(value_type = Option<String>, max_length = 2048)]
    scope: Option<Text<0, 2048>>,
    /// Up to 20 more fields of the token request's form, such as `audience`. They are shown, so not for secrets.
    #[schema(value_type = Option<std::collections::HashMap<String, String>>)]
    params: Option<IndexMap<String, Text<0, 2048>>>,
    /// By default, whichever works.
    client_auth: Option<ClientAuth>,
    /// For `oauth2_jwt_bearer`, the claim `iss`. For `oauth2_user`, what `iss` must be in an exchange.
    #[schema(value_type = Option<String>, max_length = 2048)]
    issuer: Option<Text<0, 2048>>,
    /// For `oauth2_jwt_bearer`, like the next three. By default the issuer.
    #[schema(value_type = Option<String>, max_length = 2048)]
    subject: Option<Text<0, 2048>>,
    /// By default `token_url`.
    #[schema(value_type = Option<String>, max_length = 2048)]
    audience: Option<Text<0, 2048>>,
    #[schema(value_type = Option<String>, max_length = 2048)]
    key_id: Option<Text<0, 2048>>,
    /// Further claims. They are shown, so not for secrets.
    #[schema(value_type = Option<Object>)]
    claims: Option<Raw>,
    /// For `oauth2_user` with the protocol `mcp`: the server names its authorisation server, in place of the two URLs.
    /// Without a `client_id`, the gateway registers itself there.
    discover: Option<bool>,
    /// For `oauth2_user`, like the next three. It passes the guard.
    authorize_url: Option<String>,
    /// Up to 20 more fields of the query that asks for consent, such as `access_type`.
    #[schema(value_type = Option<std::collections::HashMap<String, String>>)]
    authorize_params: Option<IndexMap<String, Text<0, 2048>>>,
    /// If given, no other is taken.
    #[schema(max_items = 20)]
    redirect_uris: Option<Vec<String>>,
    /// The id of one end user whose grant serves every call.
    shared_grant: Option<String>,
}

/// The `auth` that a patch of an integration replaces, whose secrets it may leave out.
#[derive(Clone, Copy)]
pub struct Earlier<'a> {
    pub auth: &'a Auth,
    pub secrets: &'a AuthSecrets,
    /// The secrets would now go to another origin, and so must be given again.
    pub moves: bool,
}

/// The fields that are text, by their names.
struct Texts(IndexMap<&'static str, String>);

impl AuthFields {
    /// Each URL that must pass the guard, after its field.
    pub fn urls(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let urls = [("auth.token_url", &self.token_url), ("auth.authorize_url", &self.authorize_url)];
        urls.into_iter().filter_map(|(field, url)| Some((field, url.as_ref()?)))
    }

    pub fn token_url(&self) -> Option<&str> {
        self.token_url.as_deref()
    }

    /// `None` without `discover`, and else the issuer that it names, if any.
    pub fn discovery(&self) -> Option<Option<&str>> {
        let issuer = self.issuer.as_ref().map(|issuer| issuer.as_str().trim()).filter(|issuer| !issuer.is_empty());
        (self.discover == Some(true)).then_some(issuer)
    }

    /// What may be shown, and the secrets. It can take milliseconds.
    pub fn split(self, earlier: Option<Earlier>) -> Result<(Auth, AuthSecrets), Refusal> {
        let auth_type = self.auth_type;
        let (mut texts, mut lists) = self.take_apart();
        let given = texts.0.iter().filter(|(_, text)| !text.is_empty()).map(|(name, _)| *name);
        if let Some(name) = given.chain(lists.given()).find(|name| !takes(auth_type, name)) {
            return Err(refusal(name, &format!("does not apply to the type {}", auth_type.name())));
        }
        let earlier = earlier.filter(|earlier| earlier.auth.auth_type() == auth_type);
        let (auth, secrets) = match auth_type {
            AuthType::Bearer => (Auth::Bearer {}, one(without_scheme(texts.required_secret("token", earlier)?))),
            AuthType::Basic => basic(&mut texts, earlier)?,
            AuthType::ApiKey => {
                let (place, name) = (lists.place.ok_or_else(|| required("in"))?, texts.required("name")?);
                if place == KeyPlace::Header {
                    headers::parse_name(&name, Sending::Envelope).map_err(|problem| refusal("name", &problem))?;
                }
                (Auth::ApiKey { place, name }, one(texts.required_secret("value", earlier)?))
            }
            AuthType::Mtls => {
                let (chain, key) = (texts.required("certificate")?, texts.required_secret("private_key", earlier)?);
                // Written out again, because people paste one file that holds the key too.
                (Auth::Mtls { certificate: Identity::parse(&chain, &key)?.certificate_pem() }, one(key))
            }
            AuthType::Oauth2ClientCredentials => client_credentials(&mut texts, &mut lists, earlier)?,
            AuthType::Oauth2JwtBearer => jwt_bearer(&mut texts, &mut lists, earlier)?,
            AuthType::Oauth2User => user_flow(&mut texts, &mut lists, earlier)?,
            AuthType::UserToken => (Auth::UserToken {}, AuthSecrets::default()),
        };
        Credential::open(&auth, &secrets).map(|_| (auth, secrets))
    }

    /// Every field is named, so that a new one cannot be accepted and then ignored.
    fn take_apart(self) -> (Texts, Lists) {
        let Self {
            auth_type: _,
            token,
            username,
            password,
            place,
            name,
            value,
            certificate,
            private_key,
            token_url,
            client_id,
            client_secret,
            scope,
            params,
            client_auth,
            issuer,
            subject,
            audience,
            key_id,
            claims,
            discover,
            authorize_url,
            authorize_params,
            redirect_uris,
            shared_grant,
        } = self;
        let texts: [(_, Option<String>); 17] = [
            ("token", token.map(Into::into)),
            ("username", username.map(Into::into)),
            ("password", password.map(Into::into)),
            ("name", name.map(Into::into)),
            ("value", value.map(Into::into)),
            ("token_url", token_url),
            ("client_id", client_id.map(Into::into)),
            ("client_secret", client_secret.map(|secret| secret.map(Into::into).unwrap_or_default())),
            ("scope", scope.map(Into::into)),
            ("certificate", certificate.map(Into::into)),
            ("private_key", private_key.map(Into::into)),
            ("issuer", issuer.map(Into::into)),
            ("subject", subject.map(Into::into)),
            ("audience", audience.map(Into::into)),
            ("key_id", key_id.map(Into::into)),
            ("authorize_url", authorize_url),
            ("shared_grant", shared_grant),
        ];
        let trimmed =
            |(name, text): (_, Option<String>)| Some((name, text?.trim_start_matches('\u{feff}').trim().to_owned()));
        let (params, authorize_params) = (params.unwrap_or_default(), authorize_params.unwrap_or_default());
        let lists = Lists {
            discover: discover == Some(true),
            place,
            params,
            client_auth,
            claims,
            authorize_params,
            redirect_uris,
        };
        (Texts(texts.into_iter().filter_map(trimmed).collect()), lists)
    }
}

fn takes(auth_type: AuthType, field: &str) -> bool {
    const OAUTH2: &[&str] = &["token_url", "client_id", "client_secret", "scope", "params", "client_auth"];
    let (shared, own): (&[&str], &[&str]) = match auth_type {
        AuthType::Bearer => (&[], &["token"]),
        AuthType::Basic => (&[], &["username", "password"]),
        AuthType::ApiKey => (&[], &["in", "name", "value"]),
        AuthType::Mtls => (&[], &["certificate", "private_key"]),
        AuthType::Oauth2ClientCredentials => (OAUTH2, &[]),
        AuthType::Oauth2JwtBearer => (OAUTH2, &["private_key", "issuer", "subject", "audience", "key_id", "claims"]),
        AuthType::Oauth2User => {
            (OAUTH2, &["discover", "authorize_url", "authorize_params", "issuer", "redirect_uris", "shared_grant"])
        }
        AuthType::UserToken => (&[], &[]),
    };
    shared.contains(&field) || own.contains(&field)
}

fn basic(texts: &mut Texts, earlier: Option<Earlier>) -> Result<(Auth, AuthSecrets), Refusal> {
    let username = texts.0.shift_remove("username");
    if username.as_ref().is_some_and(|name| name.contains(':')) {
        return Err(refusal("username", "cannot hold a colon"));
    }
    // A secret that was a user name is kept only as that, and likewise a password.
    let had_username = |earlier: &Earlier| matches!(earlier.auth, Auth::Basic { username: Some(_) });
    let earlier = earlier.filter(|earlier| had_username(earlier) == username.is_some());
    let gives_password = texts.0.contains_key("password");
    match (username, texts.secret("password", earlier.map(|earlier| (&earlier.secrets.main, earlier.moves)))?) {
        (None, _) if gives_password => Err(required("username")),
        (username, Some(secret)) => Ok((Auth::Basic { username }, one(secret))),
        // Some APIs take their key as the user name.
        (Some(key), None) if gives_password && !key.is_empty() => Ok((Auth::Basic { username: None }, one(key))),
        (Some(_), None) => Err(required("password")),
        (None, None) => Err(required("username")),
    }
}

fn client_credentials(
    texts: &mut Texts,
    lists: &mut Lists,
    earlier: Option<Earlier>,
) -> Result<(Auth, AuthSecrets), Refusal> {
    let scope = texts.optional("scope");
    let auth = Auth::Oauth2ClientCredentials {
        token_url: texts.url("token_url")?,
        client_id: texts.required("client_id")?,
        params: lists.params(scope.is_some(), &[])?,
        scope,
        client_auth: lists.client_auth,
    };
    Ok((auth, one(texts.required_secret("client_secret", earlier)?)))
}

fn jwt_bearer(texts: &mut Texts, lists: &mut Lists, earlier: Option<Earlier>) -> Result<(Auth, AuthSecrets), Refusal> {
    let (scope, client_id) = (texts.optional("scope"), texts.optional("client_id"));
    let kept = earlier.and_then(|earlier| Some((earlier.secrets.client_secret.as_ref()?, earlier.moves)));
    let client_secret = texts.secret("client_secret", kept.filter(|_| client_id.is_some()))?;
    if client_id.is_none() && client_secret.is_some() {
        return Err(refusal("client_id", "is required beside client_secret"));
    }
    let auth = Auth::Oauth2JwtBearer {
        token_url: texts.url("token_url")?,
        issuer: texts.required("issuer")?,
        subject: texts.optional("subject"),
        audience: texts.optional("audience"),
        key_id: texts.optional("key_id"),
        claims: lists.claims()?,
        params: lists.params(scope.is_some(), &["assertion"])?,
        scope,
        client_id,
        client_auth: lists.client_auth,
    };
    Ok((auth, AuthSecrets { main: texts.required_secret("private_key", earlier)?, client_secret }))
}

fn user_flow(texts: &mut Texts, lists: &mut Lists, earlier: Option<Earlier>) -> Result<(Auth, AuthSecrets), Refusal> {
    let (discover, scope) = (lists.discover, texts.optional("scope"));
    let mut url = |name| match discover {
        true => texts
            .optional(name)
            .map_or(Ok(None), |_| Err(refusal(name, "cannot be set beside discover, which finds it"))),
        false => texts.url(name).map(Some),
    };
    let (authorize_url, token_url) = (url("authorize_url")?, url("token_url")?);
    let client_id = if discover { texts.optional("client_id") } else { Some(texts.required("client_id")?) };
    if scope.as_ref().is_some_and(|scope| scope.contains(char::is_control)) {
        return Err(refusal("scope", "must not hold control characters"));
    }
    authorize_url.iter().try_for_each(|url| oauth_fields::check_authorize_url(url, scope.is_some()))?;
    let kept = earlier.filter(|_| client_id.is_some()).map(|earlier| (&earlier.secrets.main, earlier.moves));
    let secret = texts.secret("client_secret", kept)?;
    if client_id.is_none() && secret.is_some() {
        return Err(refusal("client_id", "is required beside client_secret"));
    }
    let auth = Auth::Oauth2User {
        discover,
        authorize_url,
        token_url,
        client_id,
        authorize_params: lists.authorize_params(scope.is_some())?,
        scope,
        issuer: texts.optional("issuer"),
        redirect_uris: lists.redirect_uris()?,
        shared_grant: RuntimeId::optional("auth.shared_grant", texts.optional("shared_grant"))?
            .map(|id| id.to_string()),
        params: lists.params(false, &["code", "code_verifier", "redirect_uri", "refresh_token"])?,
        client_auth: lists.client_auth,
    };
    Ok((auth, one(secret.unwrap_or_default())))
}

impl Texts {
    fn optional(&mut self, name: &str) -> Option<String> {
        self.0.shift_remove(name).filter(|text| !text.is_empty())
    }

    fn required(&mut self, name: &str) -> Result<String, Refusal> {
        self.optional(name).ok_or_else(|| required(name))
    }

    fn url(&mut self, name: &str) -> Result<String, Refusal> {
        let url = self.required(name)?;
        ToolUrl::parse_field(&format!("auth.{name}"), &url).map(|_| url)
    }

    /// One that is left out is the `earlier` one, unless that comes with the flag that it would move.
    fn secret(&mut self, name: &str, earlier: Option<(&String, bool)>) -> Result<Option<String>, Refusal> {
        match earlier.filter(|(secret, _)| !secret.is_empty() && !self.0.contains_key(name)) {
            Some((_, true)) => {
                Err(refusal(name, "must be sent again when base_url or token_url moves to another origin"))
            }
            Some((secret, false)) => Ok(Some(secret.clone())),
            None => Ok(self.optional(name)),
        }
    }

    fn required_secret(&mut self, name: &str, earlier: Option<Earlier>) -> Result<String, Refusal> {
        self.secret(name, earlier.map(|earlier| (&earlier.secrets.main, earlier.moves)))?.ok_or_else(|| required(name))
    }
}

/// People paste the whole header's value.
pub(super) fn without_scheme(token: String) -> String {
    match token.split_once(' ') {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("bearer") => rest.trim().to_owned(),
        _ => token,
    }
}

fn one(secret: String) -> AuthSecrets {
    AuthSecrets { main: secret, client_secret: None }
}

fn required(name: &str) -> Refusal {
    refusal(name, "is required")
}
