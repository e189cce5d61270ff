//! An HTTP client for the gateway, and assertions on what it answers.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};

use http::{HeaderMap, Method};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::wait::PATIENCE;

#[derive(Clone)]
pub struct Api {
    pub addr: SocketAddr,
    client: reqwest::Client,
    key: Option<String>,
}

/// A saved tool.
#[derive(Clone)]
pub struct Tool {
    pub id: String,
    pub name: String,
    pub secret: String,
    api: Api,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null when the body is not JSON.
    pub json: Value,
}

/// Stands in for reqwest's `json` feature, which would make the tests build the gateway a second time.
pub trait JsonBody {
    fn json(self, body: &Value) -> Self;
}

impl JsonBody for reqwest::RequestBuilder {
    fn json(self, body: &Value) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }
}

impl Api {
    pub fn new(addr: SocketAddr) -> Api {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
        Api { addr, client: client.build().unwrap(), key: None }
    }

    pub fn with_key(&self, key: Option<&str>) -> Api {
        Api { key: key.map(str::to_owned), ..self.clone() }
    }

    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// A request with the key on it, to finish and pass to [`Reply::to`].
    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let request = self.client.request(method, format!("http://{}{path}", self.addr));
        match &self.key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.post_raw(path, body.to_string()).await
    }

    pub async fn post_raw(&self, path: &str, body: impl Into<reqwest::Body>) -> Reply {
        let request = self.request(Method::POST, path).header("content-type", "application/json");
        Reply::to(request.body(body)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::PUT, path).json(&body)).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::PATCH, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }

    /// The API under a key of a new organisation.
    pub async fn new_org(&self, id: &str) -> Api {
        self.post("/v1/orgs", json!({"id": id, "name": id})).await.expect(201);
        let made = self.post("/v1/keys", json!({"org_id": id, "scopes": ["agent:write", "call"]})).await.expect(201);
        self.with_key(made.json["key"].as_str())
    }

    /// The head of an HTTP/1.1 POST, short of its framing header and blank line.
    pub fn raw_post(&self, path: &str) -> String {
        self.raw_head("POST", path)
    }

    /// A whole HTTP/1.1 GET.
    pub fn raw_get(&self, path: &str) -> String {
        self.raw_head("GET", path) + "\r\n"
    }

    fn raw_head(&self, method: &str, path: &str) -> String {
        let key = self.key.as_deref().unwrap_or_default();
        let headers = format!("Authorization: Bearer {key}\r\nContent-Type: application/json");
        format!("{method} {path} HTTP/1.1\r\nHost: {}\r\n{headers}\r\n", self.addr)
    }

    /// Saves a tool that takes no arguments.
    pub async fn tool(&self, url: &str) -> Tool {
        self.tool_with(url, json!({})).await
    }

    pub async fn tool_with(&self, url: &str, fields: Value) -> Tool {
        self.saved_tool(&self.post("/v1/tools", tool_body(url, fields)).await.expect(201).json)
    }

    /// From the API's answer. Its secret is empty if that has none.
    pub fn saved_tool(&self, saved: &Value) -> Tool {
        let text = |field: &str| saved[field].as_str().unwrap_or_default().to_owned();
        Tool { id: text("id"), name: text("name"), secret: text("secret"), api: self.clone() }
    }
}

/// A valid body for `POST /v1/tools`, under a name of its own, with `fields` laid over it.
pub fn tool_body(url: &str, fields: Value) -> Value {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let body = json!({
        "name": format!("tool_{}", NEXT.fetch_add(1, Ordering::Relaxed)),
        "description": "A tool under test.",
        "kind": "webhook",
        "url": url,
    });
    overlay(body, fields)
}

pub fn overlay(mut base: Value, fields: Value) -> Value {
    let Value::Object(fields) = fields else { panic!("fields are an object") };
    base.as_object_mut().unwrap().extend(fields);
    base
}

impl Tool {
    pub fn path(&self) -> String {
        format!("/v1/tools/{}", self.id)
    }

    /// The same tool, called through another gateway or key.
    pub fn via(&self, api: &Api) -> Tool {
        Tool { api: api.clone(), ..self.clone() }
    }

    pub async fn call(&self) -> Reply {
        self.call_with(json!({})).await
    }

    /// `fields` are those of `POST /v1/calls`.
    pub async fn call_with(&self, fields: Value) -> Reply {
        self.api.post("/v1/calls", overlay(json!({"tool": self.name}), fields)).await
    }

    /// For arguments that a `Value` would tidy up.
    pub async fn call_raw(&self, arguments: &str) -> Reply {
        let body = format!(r#"{{"tool":"{}","arguments":{arguments}}}"#, self.name);
        self.api.post_raw("/v1/calls", body).await
    }

    /// Starts a call that runs while the test goes on.
    pub fn spawn_call(&self) -> JoinHandle<Reply> {
        let tool = self.clone();
        tokio::spawn(async move { tool.call().await })
    }
}

impl Reply {
    pub async fn to(request: reqwest::RequestBuilder) -> Reply {
        let response = request.send().await.expect("the gateway answers");
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let text = String::from_utf8(response.bytes().await.unwrap().into()).expect("UTF-8");
        Reply { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text }
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Reply {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    /// Asserts a call's outcome, and what holds for every outcome. Returns the whole result.
    #[track_caller]
    pub fn outcome(&self, outcome: &str) -> Value {
        let Reply { json, text, .. } = self;
        assert_eq!(self.status, 200, "{text}");
        assert_eq!(json["outcome"], outcome, "{text}");
        assert_eq!(json["ok"], outcome == "ok", "{text}");
        assert_eq!(json["error"].is_string(), outcome != "ok", "{text}");
        json.clone()
    }

    /// Asserts a failed call, and whether it may have been delivered. Returns the model's sentence.
    #[track_caller]
    pub fn failure(&self, outcome: &str, maybe_delivered: bool) -> String {
        let result = self.outcome(outcome);
        assert_eq!(result["maybe_delivered"], maybe_delivered, "{result}");
        result["error"].as_str().unwrap().to_owned()
    }

    /// Asserts a refusal, and what holds for every refusal. Returns its `error` object.
    #[track_caller]
    pub fn refusal(&self, status: u16, code: &str) -> Value {
        let (error, text) = (&self.json["error"], &self.text);
        assert_eq!(self.status, status, "{text}");
        assert_eq!(error["code"], code, "{text}");
        assert!(matches!(error["cause"].as_str(), Some("request" | "account" | "busy" | "service")), "{text}");
        assert!(error["message"].as_str().is_some_and(|message| !message.is_empty()), "{text}");
        assert!(error.get("field").is_some(), "{text}");
        assert_eq!(error["request_id"], self.headers["x-request-id"].to_str().unwrap(), "{text}");
        error.clone()
    }
}
