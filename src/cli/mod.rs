//! The command line.

mod check_health;
mod check_url;
mod client;
mod dev;
mod import;
mod logging;
mod reseal;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use crate::infra::config::{self, Config, ConfigError, Secrets};
use crate::infra::store;
use crate::model::seal::SealingKey;
use crate::server::{self, ConfigSource, Server, StartError};
use crate::service::control;

const GATEWAY_HELP: &str =
    "This talks to TOOLGATE_URL with TOOLGATE_KEY, or else to `toolgate serve --dev` in the same folder.";

/// The egress gateway for AI agents: guarded, signed, bounded tool calls.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service
    Serve {
        #[command(flatten)]
        config: ConfigFile,
        /// For a laptop: its own store and keys in ./data/dev, loopback allowed, and a tool to try
        #[arg(long)]
        dev: bool,
    },
    /// Print a library file of tools for an API that is already described
    #[command(subcommand)]
    Import(import::Format),
    /// Save a library file's integrations, tools and agents, wholly or not at all
    #[command(after_help = GATEWAY_HELP)]
    Apply(client::apply::Options),
    /// Print the library, without secrets
    #[command(after_help = GATEWAY_HELP)]
    Export {
        /// Print JSON, and not YAML
        #[arg(long)]
        json: bool,
    },
    /// Make one call to a tool
    #[command(after_help = GATEWAY_HELP)]
    Call(client::call::Options),
    /// Print a new TOOL_SECRET_KEY
    Keygen,
    /// Check the configuration and the keys in the environment
    CheckConfig(ConfigFile),
    /// Give the guard's verdict on URLs, without connecting
    CheckUrl(check_url::Options),
    /// Exit 0 if the gateway with this configuration is ready
    CheckHealth(ConfigFile),
    /// Seal again under TOOL_SECRET_KEY all that TOOL_SECRET_KEY_PREVIOUS sealed
    Reseal(ConfigFile),
    /// Copy the SQLite store, even while it is in use
    Backup {
        #[command(flatten)]
        config: ConfigFile,
        /// Where to write the copy; it must not exist
        #[arg(value_name = "FILE")]
        copy: PathBuf,
    },
    /// Copy everything from the SQLite store to an empty PostgreSQL database, and check the copy
    CopyStore {
        #[command(flatten)]
        config: ConfigFile,
        /// The database, as postgres://user@host/database; PGPASSWORD can hold the password
        #[arg(long, value_name = "URL")]
        to: String,
    },
}

#[derive(Args)]
struct ConfigFile {
    /// A TOML file; without one, the defaults
    #[arg(long = "config", value_name = "FILE")]
    path: Option<PathBuf>,
}

enum CommandError {
    Config(ConfigError),
    Run(StartError),
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let outcome = server::runtime().map_err(CommandError::from).and_then(|runtime| {
        let outcome = runtime.block_on(command.run());
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|failure| {
        let (line, code) = match failure {
            CommandError::Config(ConfigError(line)) => (line, 2),
            CommandError::Run(StartError(line)) => (line, 1),
        };
        eprintln!("toolgate: {line}");
        ExitCode::from(code)
    })
}

impl Command {
    async fn run(self) -> Result<ExitCode, CommandError> {
        match self {
            Self::Serve { config, dev: true } => dev::serve(config).await?,
            Self::Serve { config, dev: false } => serve(config).await?,
            Self::Import(format) => import::run(format)?,
            Self::Apply(options) => client::apply::run(options).await?,
            Self::Export { json } => client::export(json).await?,
            Self::Call(options) => return client::call::run(options).await,
            Self::CheckHealth(config) => check_health::run(config.load()?.server.ops_listen)?,
            Self::Reseal(config) => reseal::run(&config.load()?, &Secrets::from_environment()?.keyring).await?,
            Self::Backup { config, copy } => {
                let bytes = store::backup(&config.load()?.store.url, &copy).await.map_err(StartError::from)?;
                println!("Wrote {bytes} bytes to {}. Its secrets open only with TOOL_SECRET_KEY.", copy.display());
            }
            Self::CopyStore { config, to } => {
                let tables =
                    store::copy_to_postgres(&config.load()?.store, to.trim()).await.map_err(StartError::from)?;
                tables.iter().for_each(|(table, rows)| println!("{table}: {rows}"));
                println!(
                    "The copy is equal to the original. Point store.url at it, and keep TOOL_SECRET_KEY as it is."
                );
            }
            Self::Keygen => println!("{}", SealingKey::generate()),
            Self::CheckConfig(config) => {
                config.load()?;
                Secrets::from_environment()?;
                println!("The configuration is valid.");
            }
            Self::CheckUrl(options) => return check_url::run(options).await,
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn serve(file: ConfigFile) -> Result<(), CommandError> {
    let config = file.load()?;
    logging::init(&config)?;
    let source = ConfigSource { load: Box::new(move || file.load()), more_roots: Vec::new() };
    let server = Server::prepare(config, Secrets::from_environment()?, source).await?;
    if !server.services.access.has_admin_key()
        && let Some(key) = control::keys::bootstrap(&server.services.catalog).await.map_err(StartError::from)?
    {
        // On standard output, apart from the log.
        println!("Admin key, shown only this once: {key}");
    }
    Ok(server.run().await?)
}

impl ConfigFile {
    fn load(&self) -> Result<Config, ConfigError> {
        config::load(self.path.as_deref())
    }
}

impl From<ConfigError> for CommandError {
    fn from(error: ConfigError) -> Self {
        Self::Config(error)
    }
}

impl From<StartError> for CommandError {
    fn from(error: StartError) -> Self {
        Self::Run(error)
    }
}

impl From<std::io::Error> for CommandError {
    fn from(error: std::io::Error) -> Self {
        Self::Run(error.into())
    }
}
