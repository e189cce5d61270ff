//! An installation: a folder, a config, an environment, a store and a DNS server.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use tempfile::TempDir;

use super::dns::Dns;
use super::postgres::Database;
use super::process::Process;
use super::{Ca, Exit, Gateway};

pub const ADMIN_KEY: &str = "tg_admin_key_for_the_test_suite";

const CONFIG_FILE: &str = "toolgate.toml";

/// Clones share the folder, the store and the DNS server, so starting a site again is a restart
/// or a replica.
#[derive(Clone)]
pub struct Site {
    pub dns: Arc<Dns>,
    dir: Arc<TempDir>,
    database: Option<Arc<Database>>,
    config: toml::Table,
    env: BTreeMap<String, String>,
    launcher: Vec<String>,
    binary: String,
}

impl Site {
    /// Ready for calls: keys, a store, the test CA, and `127.0.0.1` and `::1` allowed.
    /// The rest of loopback, such as `127.0.0.2`, stays refused.
    pub async fn new() -> Site {
        let mut site = Site::bare().await;
        site.database = Database::from_env().await.map(Arc::new);
        let store = match &site.database {
            Some(database) => database.url(),
            None => "sqlite://data/toolgate.db".to_owned(),
        };
        let ca_file = site.write("ca.pem", Ca::trusted().pem());
        site.set("store.url", store)
            .set("egress.allow", vec!["127.0.0.1/32", "::1/128"])
            .set("egress.ca_files", vec![ca_file])
            .env("TOOL_SECRET_KEY", &Site::secret_key(1))
            .env("TOOLGATE_ADMIN_KEY", ADMIN_KEY)
    }

    /// The defaults, but for free ports, one worker and DNS on loopback.
    pub async fn bare() -> Site {
        let dns = Arc::new(Dns::start().await);
        let nameserver = dns.addr.to_string();
        let site = Site {
            dns,
            dir: Arc::new(TempDir::new().unwrap()),
            database: None,
            config: toml::Table::new(),
            env: BTreeMap::new(),
            launcher: Vec::new(),
            binary: env!("CARGO_BIN_EXE_toolgate").to_owned(),
        };
        site.set("server.listen", "127.0.0.1:0")
            .set("server.ops_listen", "127.0.0.1:0")
            .set("server.workers", 1)
            .set("dns.nameservers", vec![nameserver])
    }

    /// A well-formed `TOOL_SECRET_KEY`. Sites start with number 1.
    pub fn secret_key(number: u8) -> String {
        BASE64_STANDARD.encode([number; 32])
    }

    /// Sets `section.key` in the config file.
    pub fn set(mut self, path: &str, value: impl Into<toml::Value>) -> Site {
        let (section, key) = path.split_once('.').expect("section.key");
        let section = self.config.entry(section).or_insert_with(|| toml::Table::new().into());
        section.as_table_mut().unwrap().insert(key.to_owned(), value.into());
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Site {
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn without_env(mut self, name: &str) -> Site {
        self.env.remove(name);
        self
    }

    /// Runs the binary through a command that ends by executing it, such as `prlimit`.
    pub fn through(mut self, command: &[&str]) -> Site {
        self.launcher.extend(command.iter().map(ToString::to_string));
        self
    }

    /// Runs another build of Toolgate.
    pub fn with_binary(self, path: &str) -> Site {
        Site { binary: path.to_owned(), ..self }
    }

    pub fn store_url(&self) -> &str {
        self.config["store"]["url"].as_str().unwrap()
    }

    pub fn is_on_postgres(&self) -> bool {
        self.store_url().starts_with("postgres")
    }

    pub async fn connect_to_store(&self) -> AnyConnection {
        sqlx::any::install_default_drivers();
        let url = self.store_url().replace("sqlite://", &format!("sqlite://{}", self.path("").display()));
        AnyConnection::connect(&url).await.unwrap()
    }

    /// Runs statements on the store, behind the gateway's back.
    pub async fn execute(&self, statements: &str) {
        let mut store = self.connect_to_store().await;
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut store).await.unwrap();
        store.close().await.unwrap();
    }

    /// The one text value that `query` selects.
    pub async fn select(&self, query: &str) -> String {
        sqlx::query_scalar(AssertSqlSafe(query)).fetch_one(&mut self.connect_to_store().await).await.unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Writes a file into the folder and returns its full path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::write(&path, contents).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// Writes the settings where a running gateway reads them again, and returns the file's path.
    pub fn write_config(&self) -> String {
        self.write(CONFIG_FILE, self.config.to_string())
    }

    pub async fn start(&self) -> Gateway {
        self.start_with(&[]).await
    }

    /// A gateway beside others on the same store, which SQLite does not allow.
    pub async fn start_replica(&self) -> Gateway {
        self.require_postgres();
        self.start().await
    }

    pub fn require_postgres(&self) {
        assert!(self.is_on_postgres(), "this test needs PostgreSQL: run it under .ci/with-postgres");
    }

    /// `toolgate serve` with further flags, once it listens.
    pub async fn start_with(&self, flags: &[&str]) -> Gateway {
        let process = self.spawn(&[&["serve"], flags].concat(), "");
        Gateway::when_listening(process, self.clone()).await
    }

    /// Runs a command to its end, with this site's `--config`.
    pub async fn run(&self, args: &[&str]) -> Exit {
        self.run_with_input(args, "").await
    }

    pub async fn run_with_input(&self, args: &[&str], input: &str) -> Exit {
        self.spawn(args, input).exit().await
    }

    /// Runs a command to its end, with exactly these arguments.
    pub async fn run_verbatim(&self, args: &[&str]) -> Exit {
        Process::spawn(self.command(args), "").exit().await
    }

    /// Whether someone who reads the store, without the key, finds `text` as it is or in hex.
    pub async fn store_reveals(&self, text: &str) -> bool {
        let stored = match &self.database {
            Some(database) => database.dump().await,
            None => fs::read_dir(self.path("data"))
                .unwrap()
                .filter_map(|entry| fs::read(entry.unwrap().path()).ok())
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
                .collect(),
        };
        stored.contains(text) || stored.contains(&hex::encode(text))
    }

    /// Starts a command with this site's `--config`, and leaves it running.
    pub fn spawn(&self, args: &[&str], input: &str) -> Process {
        self.write_config();
        let mut command = self.command(args);
        command.args(["--config", CONFIG_FILE]);
        Process::spawn(command, input)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut words = self.launcher.iter().map(String::as_str).chain([self.binary.as_str()]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(args).current_dir(self.dir.path()).env_clear().envs(&self.env);
        command
    }
}
