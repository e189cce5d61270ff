//! A strict authorisation server, and an API that takes its tokens.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::support::{Gate, Origin, Protocol, Seen, reply};

pub struct Provider {
    pub api: Origin,
    pub tokens: Origin,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// The person of each token that is still good. A refresh token is good only once.
    pub access: HashMap<String, String>,
    pub refresh: HashMap<String, String>,
    issued: usize,
    /// Given in place of tokens, with nothing spent.
    pub failure: Option<(u16, Value)>,
    pub expires_in: Option<u32>,
    /// A refresh token stays good, and answers leave it out.
    pub omits_refresh_token: bool,
    /// A request waits here before it is looked at, and at the next one before it is answered.
    pub before: Option<Gate>,
    pub after: Option<Gate>,
}

impl Provider {
    pub async fn start() -> Provider {
        let state = Arc::<Mutex<State>>::default();
        let (for_api, for_tokens) = (state.clone(), state.clone());
        let who = move |seen: Seen| {
            let token =
                seen.header("authorization").and_then(|header| header.strip_prefix("Bearer ")).unwrap_or_default();
            match for_api.lock().unwrap().access.get(token) {
                Some(person) => reply::json(200, json!({"person": person})),
                None => reply::json(401, json!({})),
            }
        };
        let trade = move |seen: Seen| {
            let state = for_tokens.clone();
            async move {
                let (before, after) = state.lock().map(|state| (state.before.clone(), state.after.clone())).unwrap();
                pass(before).await;
                let (status, body) = state.lock().unwrap().answer(&form(&seen));
                pass(after).await;
                reply::json(status, body)
            }
        };
        let (api, tokens) =
            (Origin::on(Protocol::Http1).reply(who).await, Origin::on(Protocol::Http1).serve(trade).await);
        Provider { api, tokens, state }
    }

    pub fn auth(&self) -> Value {
        json!({"type": "oauth2_user", "authorize_url": self.tokens.url() + "/consent?brand=a", "token_url": self.tokens.url(),
            "client_id": "agent", "client_secret": "client-secret", "scope": "read write"})
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn issue(&self, person: &str) -> Value {
        self.state().issue(person, true)
    }

    pub fn requests(&self) -> usize {
        self.tokens.requests().len()
    }
}

impl State {
    /// A code is its person's name.
    fn answer(&mut self, form: &Value) -> (u16, Value) {
        if let Some(failure) = &self.failure {
            return failure.clone();
        }
        let person = match form["refresh_token"].as_str() {
            Some(token) if self.omits_refresh_token => self.refresh.get(token).cloned(),
            Some(token) => self.refresh.remove(token),
            None => form["code"].as_str().map(String::from),
        };
        let Some(person) = person else { return (400, json!({"error": "invalid_grant"})) };
        let mut tokens = self.issue(&person, !self.omits_refresh_token);
        self.expires_in.into_iter().for_each(|secs| tokens["expires_in"] = json!(secs));
        (200, tokens)
    }

    fn issue(&mut self, person: &str, with_refresh_token: bool) -> Value {
        self.issued += 1;
        let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-token-{}", self.issued));
        self.access.insert(access.clone(), person.to_owned());
        if !with_refresh_token {
            return json!({"access_token": access});
        }
        self.refresh.insert(refresh.clone(), person.to_owned());
        json!({"access_token": access, "refresh_token": refresh})
    }
}

pub fn form(seen: &Seen) -> Value {
    Value::from_iter(url::form_urlencoded::parse(&seen.body).into_owned())
}

async fn pass(gate: Option<Gate>) {
    if let Some(gate) = gate {
        gate.pass().await;
    }
}
