//! `toolgate serve --dev`: the same service, with everything needed to try it on a laptop.

mod receiver;

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};

use serde_json::json;

use super::{CommandError, ConfigFile};
use crate::infra::config::{Cidr, Config, ConfigError, Secrets, WebOrigin};
use crate::model::account::{self, Scope};
use crate::model::refusal::Refusal;
use crate::model::seal::{Keyring, SealingKey};
use crate::server::{ConfigSource, Server, Services, StartError};
use crate::service::control::ToolFields;
use crate::service::sessions::NewLink;
use receiver::Receiver;

const FOLDER: &str = "data/dev";
const ADMIN_KEY_FILE: &str = "admin.key";
const ADDRESS_FILE: &str = "url";
const ECHO: &str = "echo";

pub async fn serve(file: ConfigFile) -> Result<(), CommandError> {
    let load = Box::new(move || adapted(file.load()?));
    let config = load()?;
    super::logging::init(&config)?;
    let in_folder = |error| StartError(format!("cannot keep the keys in {FOLDER}: {error}"));
    let admin_key = kept(ADMIN_KEY_FILE, account::generate_key).map_err(in_folder)?;
    let Some(sealing_key) = SealingKey::parse(&kept("secret.key", SealingKey::generate).map_err(in_folder)?) else {
        return Err(ConfigError(format!("{FOLDER}/secret.key is not the base64 of 32 bytes")).into());
    };
    let keyring = Keyring { current: Some(sealing_key), previous: None };
    let secrets = Secrets { keyring, admin_key: Some(admin_key.as_str().into()) };

    let receiver = Receiver::bind()?;
    let source = ConfigSource { load, more_roots: vec![receiver.certificate.clone()] };
    let server = Server::prepare(config, secrets, source).await?;
    save_echo(&server.services, &admin_key, &receiver.url()).await.map_err(StartError::from)?;
    tokio::spawn(receiver.serve(&server.services));
    let call = json!({"tool": ECHO, "arguments": {"message": "hello"}});
    let settings = &server.services.config.server;
    let api = format!("{}://{}", settings.scheme(), settings.listen);
    let _announced = announce(&api).map_err(in_folder)?;
    if server.services.config.console.enabled {
        let link = console_link(&server.services, &admin_key, &api).await.map_err(StartError::from)?;
        println!("Open the console. This link signs in once, and the key in {FOLDER}/{ADMIN_KEY_FILE} at any time:\n");
        println!("{link}\n");
    }
    println!("Call the built-in tool from another terminal:\n");
    println!("curl {api}/v1/calls -H 'Authorization: Bearer {admin_key}' -d '{call}'\n");
    Ok(server.run().await?)
}

/// The address and the admin key of the gateway that `--dev` runs in this folder, if it is running.
pub fn running() -> Option<(String, String)> {
    // A file that is not locked was left behind, and its port may be another program's by now.
    let path = format!("{FOLDER}/{ADDRESS_FILE}");
    File::open(&path).ok()?.try_lock_shared().err()?;
    let read = |path| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
    read(path).zip(read(format!("{FOLDER}/{ADMIN_KEY_FILE}")))
}

/// The file stays locked for as long as it is open.
fn announce(api: &str) -> io::Result<File> {
    let mut file = File::create(format!("{FOLDER}/{ADDRESS_FILE}"))?;
    writeln!(file, "{api}")?;
    file.lock().map(|()| file)
}

fn adapted(mut config: Config) -> Result<Config, ConfigError> {
    if config.store.url != Config::default().store.url {
        return Err(ConfigError(format!("store.url: --dev keeps its own store in {FOLDER}; remove the setting")));
    }
    for (key, address) in [("server.listen", config.server.listen), ("server.ops_listen", config.server.ops_listen)] {
        if !address.ip().is_loopback() {
            return Err(ConfigError(format!("{key}: --dev listens on loopback only, not on {address}")));
        }
    }
    config.store.url = format!("sqlite://{FOLDER}/toolgate.db");
    config.egress.allow.extend(["127.0.0.0/8", "::1/128"].map(|range| Cidr(range.parse().expect("a valid CIDR"))));
    config.egress.allow_orgs = vec!["*".into()];
    config.egress.allow_http = true;
    Ok(config)
}

/// The contents of a private file, generated the first time.
fn kept(name: &str, generate: fn() -> String) -> io::Result<String> {
    DirBuilder::new().recursive(true).mode(0o700).create(FOLDER)?;
    let path = format!("{FOLDER}/{name}");
    if !fs::exists(&path)? {
        writeln!(OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?, "{}", generate())?;
    }
    Ok(fs::read_to_string(path)?.trim().to_owned())
}

async fn console_link(services: &Services, admin_key: &str, api: &str) -> Result<String, Refusal> {
    let (admin, public) = (services.access.authorize(admin_key, std::iter::empty())?, services.config.console.origin());
    let (origin, scopes) = (public.as_ref().map_or(api, WebOrigin::as_str), vec![Scope::Write, Scope::Call]);
    Ok(services.sessions().create_link(&admin, origin, NewLink { scopes }).await?.url)
}

/// The receiver's port changes with each start, so an existing tool is pointed at it again.
async fn save_echo(services: &Services, admin_key: &str, url: &str) -> Result<(), Refusal> {
    let (tools, admin) = (services.tools(), services.access.authorize(admin_key, std::iter::empty())?);
    let fields = |fields: serde_json::Value| crate::base::json::decode::<ToolFields>(fields.to_string().as_bytes());
    if let Some(tool) = admin.org.callable(ECHO, None) {
        return tools.patch(&admin, tool.id(), fields(json!({"url": url}))?).await.map(drop);
    }
    let tool = json!({
        "name": ECHO,
        "description": "Verifies the call's signature and answers with its arguments.",
        "kind": "webhook",
        "url": url,
        "parameters": {"type": "object", "properties": {"message": {"type": "string"}}},
    });
    tools.create(&admin, fields(tool)?).await.map(drop)
}
