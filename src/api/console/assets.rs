//! The console's files. They are served as they are written, so building takes no JavaScript tools.

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use bytes::Bytes;

use crate::api::files::File;
use crate::model::refusal::Refusal;

/// Under `require-trusted-types-for`, the browser refuses to parse any string as markup or code.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; \
                      object-src 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embed {
    ($folder:literal: $($name:literal)*) => { &[$(($name, include_str!(concat!($folder, $name)))),*] };
}

const PAGE: &[(&str, &str)] = embed! { "web/":
    "console.css" "icon.svg" "main.js"
    "forms/arguments.js" "forms/choices.js" "forms/credentials.js" "forms/fields.js" "forms/form.js" "forms/groups.js"
    "forms/integration.js" "forms/mapping.js" "forms/or_json.js" "forms/parameters.js" "forms/rules.js"
    "forms/scopes.js" "forms/tool.js" "forms/tool_picker.js"
    "lib/api.js" "lib/charts.js" "lib/dialog.js" "lib/dom.js" "lib/json.js" "lib/navigation.js" "lib/snippets.js"
    "lib/table.js" "lib/widgets.js"
    "screens/access.js" "screens/agents.js" "screens/grants.js" "screens/import.js" "screens/integrations.js"
    "screens/jobs.js" "screens/keys.js" "screens/library.js" "screens/log.js" "screens/orgs.js" "screens/overview.js"
    "screens/remote_tools.js" "screens/sidebar.js" "screens/sign_in.js" "screens/test_panel.js" "screens/tool.js"
    "screens/tool_editor.js" "screens/tools.js"
};

/// The console shows code from these as it stands there, where tests run it.
const QUOTED: &[(&str, &str)] = embed! { "../../../":
    "docs/frameworks.md" "docs/signatures.md"
    "examples/frameworks/lasting_http.py" "examples/frameworks/with_langchain.py" "examples/frameworks/with_livekit.py"
    "examples/frameworks/with_openai_agents.py" "examples/frameworks/with_pydantic_ai.py"
    "examples/frameworks/with_vercel_ai.ts"
};

pub fn routes() -> Router {
    let mut checksum = crc32fast::Hasher::new();
    PAGE.iter().chain(QUOTED).for_each(|(_, text)| checksum.update(text.as_bytes()));
    let version = format!("{:08x}", checksum.finalize());
    let page = file("index.html", include_str!("web/index.html").replace("{version}", &version)).route();
    let asset = async move |Path((wanted, name)): Path<(String, String)>| {
        let found = PAGE.iter().chain(QUOTED).find(|(known, _)| *known == name);
        let &(name, text) = found.ok_or_else(|| Refusal::not_found("file"))?;
        // During a rolling upgrade, a page can ask this replica for another release's file.
        let cache_control = if wanted == version { "max-age=31536000, immutable" } else { "no-store" };
        Ok::<_, Refusal>(file(name, text).response(cache_control))
    };
    let router = Router::new().route("/console/assets/{version}/{*name}", get(asset));
    // Every screen is the same page, which reads its own address.
    let screens =
        ["/console", "/console/", "/console/{screen}", "/console/{screen}/{id}", "/console/{screen}/{id}/{part}"];
    screens.into_iter().fold(router, |router, path| router.route(path, page.clone()))
}

fn file(name: &'static str, body: impl Into<Bytes>) -> File {
    File { name, content_security_policy: POLICY, body: body.into() }
}
