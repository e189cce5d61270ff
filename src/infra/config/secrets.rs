//! The keys, which come from the environment and never from the config file.

use std::env;

use secrecy::{ExposeSecret, SecretString};

use super::{ConfigError, read_text};
use crate::model::seal::{Keyring, SealingKey};

const MIN_ADMIN_KEY_CHARS: usize = 16;

pub struct Secrets {
    pub keyring: Keyring,
    pub admin_key: Option<SecretString>,
}

impl Secrets {
    pub fn from_environment() -> Result<Self, ConfigError> {
        let keyring =
            Keyring { current: sealing_key("TOOL_SECRET_KEY")?, previous: sealing_key("TOOL_SECRET_KEY_PREVIOUS")? };
        if keyring.current.is_none() && keyring.previous.is_some() {
            return Err(ConfigError("TOOL_SECRET_KEY_PREVIOUS is set without TOOL_SECRET_KEY".into()));
        }
        let admin_key = variable_or_file("TOOLGATE_ADMIN_KEY")?;
        let usable =
            |key: &str| key.len() >= MIN_ADMIN_KEY_CHARS && key.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        if admin_key.as_ref().is_some_and(|key| !usable(key.expose_secret())) {
            return Err(ConfigError(format!(
                "TOOLGATE_ADMIN_KEY must be {MIN_ADMIN_KEY_CHARS} or more printable ASCII characters"
            )));
        }
        Ok(Self { keyring, admin_key })
    }
}

/// Whether Toolgate keeps its own keys or settings under this name, now or in a later release.
pub fn is_own_variable(name: &str) -> bool {
    ["TOOLGATE_", "TOOL_SECRET_KEY"].iter().any(|prefix| name.to_ascii_uppercase().starts_with(prefix))
}

fn sealing_key(name: &str) -> Result<Option<SealingKey>, ConfigError> {
    let unusable = || ConfigError(format!("{name} must be the base64 of 32 bytes; `toolgate keygen` prints one"));
    variable_or_file(name)?.map(|text| SealingKey::parse(text.expose_secret()).ok_or_else(unusable)).transpose()
}

/// An empty variable counts as unset, as Compose and Kubernetes leave them.
pub fn variable_or_file(name: &str) -> Result<Option<SecretString>, ConfigError> {
    let set = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
    let text = match (set(name), set(&format!("{name}_FILE"))) {
        (Some(_), Some(_)) => return Err(ConfigError(format!("set only one of {name} and {name}_FILE"))),
        (Some(value), None) => value.to_string_lossy().into_owned(),
        (None, Some(path)) => read_text(path.as_ref())
            .map_err(|error| ConfigError(format!("{name}_FILE: cannot read {}: {error}", path.display())))?,
        (None, None) => return Ok(None),
    };
    Ok(Some(text.trim().into()))
}
