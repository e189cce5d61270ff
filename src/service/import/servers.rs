//! The address that a document gives its operations.

use super::document::{Api, Object, Skip};
use crate::infra::egress::MAX_URL_CHARS;

/// Of one list, in which the first that is HTTPS is looked for.
const MAX_SERVERS: usize = 20;
const MAX_VARIABLE_BYTES: usize = 256;

/// The first of `levels` that names servers decides, and else the document. The URL may be relative, or empty.
pub fn server_of<'a>(api: &Api<'a>, levels: &[&Object<'a>]) -> Result<String, Skip> {
    for level in levels.iter().copied().chain([&api.top]) {
        let mut urls = Vec::new();
        for server in api.list(level.get("servers"))?.into_iter().take(MAX_SERVERS) {
            urls.extend(filled_in(api, &api.object(Some(server))?)?);
        }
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
    api.charge(url.len() / 8)?;
    Ok(Some(if url.starts_with("//") { format!("https:{url}") } else { url }))
}

fn tidied(url: &str) -> String {
    if url.len() > MAX_URL_CHARS { String::new() } else { url.trim_end_matches('/').to_owned() }
}
