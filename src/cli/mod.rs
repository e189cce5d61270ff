//! The command line.

mod check_url;
mod dev;
mod logging;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use crate::config::{self, Config, ConfigError, Secrets};
use crate::control;
use crate::seal::SealingKey;
use crate::server::{self, Server, StartError};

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
    /// Print a new TOOL_SECRET_KEY
    Keygen,
    /// Check the configuration and the keys in the environment
    CheckConfig(ConfigFile),
    /// Give the guard's verdict on URLs, without connecting
    CheckUrl(check_url::Options),
}

#[derive(Args)]
struct ConfigFile {
    /// A TOML file; without one, the defaults
    #[arg(long = "config", value_name = "FILE")]
    path: Option<PathBuf>,
}

enum Failure {
    Config(ConfigError),
    Run(StartError),
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let outcome = server::runtime().map_err(Failure::from).and_then(|runtime| {
        let outcome = runtime.block_on(command.run());
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|failure| {
        let (line, code) = match failure {
            Failure::Config(ConfigError(line)) => (line, 2),
            Failure::Run(StartError(line)) => (line, 1),
        };
        eprintln!("toolgate: {line}");
        ExitCode::from(code)
    })
}

impl Command {
    async fn run(self) -> Result<ExitCode, Failure> {
        match self {
            Self::Serve { config, dev } => {
                let config = config.load()?;
                logging::init(&config.log);
                if dev { dev::serve(config).await? } else { serve(config).await? }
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

async fn serve(config: Config) -> Result<(), Failure> {
    let server = Server::prepare(config, Secrets::from_environment()?, Vec::new()).await?;
    if let Some(key) = control::keys::bootstrap(&server.gateway).await.map_err(StartError::from)? {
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

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::Config(error)
    }
}

impl From<StartError> for Failure {
    fn from(error: StartError) -> Self {
        Self::Run(error)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Run(error.into())
    }
}
