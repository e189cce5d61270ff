//! The console's links, sessions and files. Chromium drives its screens in `tests/clients/console`.

mod links;
mod serving;
mod sessions;

use http::Method;
use serde_json::{Value, json};

use crate::support::{ADMIN_KEY, Api, Gateway, JsonBody, Reply, Site, eventually, tool_body};

/// A browser that has signed in.
struct Visitor {
    api: Api,
    cookie: String,
}

impl Visitor {
    async fn with_key(api: &Api) -> Visitor {
        Visitor::of(api, sign_in(api, "/session", api.key().unwrap()).await)
    }

    async fn with_link(api: &Api, scopes: &[&str]) -> Visitor {
        Visitor::of(api, sign_in(api, "/session/link", &link_token(api, scopes).await).await)
    }

    fn of(api: &Api, signed_in: Reply) -> Visitor {
        let cookie = signed_in.expect(201).headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().into();
        Visitor { api: api.with_key(None), cookie }
    }

    fn via(&self, replica: &Api) -> Visitor {
        Visitor { api: replica.with_key(None), cookie: self.cookie.clone() }
    }

    fn request(&self, method: Method, route: &str) -> reqwest::RequestBuilder {
        from_page(&self.api, method, route).header("cookie", format!("theme=dark; {}", self.cookie))
    }

    async fn get(&self, route: &str) -> Reply {
        Reply::to(self.request(Method::GET, route)).await
    }

    async fn post(&self, route: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, route).json(&body)).await
    }
}

fn from_page(api: &Api, method: Method, route: &str) -> reqwest::RequestBuilder {
    api.with_key(None).request(method, &format!("/console/api{route}")).header("toolgate-console", "1")
}

async fn sign_in(api: &Api, route: &str, secret: &str) -> Reply {
    Reply::to(from_page(api, Method::POST, route).bearer_auth(secret)).await
}

async fn link_token(api: &Api, scopes: &[&str]) -> String {
    let link = api.post("/v1/console-links", json!({"scopes": scopes})).await.expect(201).json;
    link["url"].as_str().unwrap().split_once("#link=").unwrap().1.to_owned()
}

/// The key's id, and the API under it.
async fn new_key(gateway: &Gateway, fields: Value) -> (String, Api) {
    let made = gateway.post("/v1/keys", fields).await.expect(201).json;
    (made["id"].as_str().unwrap().to_owned(), gateway.with_key(made["key"].as_str()))
}

fn app_tool() -> Value {
    tool_body("", json!({"kind": "app", "url": null}))
}
