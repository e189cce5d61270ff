//! A PostgreSQL server of one test's own, which it may stop.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use sqlx::{Connection, PgConnection};
use tokio::net::TcpSocket;
use tokio::task::spawn_blocking;

use crate::support::Identity;

pub struct Cluster {
    pub url: String,
    data: PathBuf,
    /// Removes the cluster when its input closes, so also if the tests are killed.
    keeper: Child,
    /// Keeps other tests off the port while the server is stopped.
    reservation: Option<TcpSocket>,
}

impl Cluster {
    pub async fn create() -> Cluster {
        let mut command = Command::new(".ci/with-postgres");
        command.args(["sh", "-c", "printenv TOOLGATE_TEST_POSTGRES_URL && cat"]);
        let mut keeper = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(keeper.stdout.take().unwrap()).lines();
        let url = spawn_blocking(move || lines.next()).await.unwrap().expect("PostgreSQL starts").unwrap();
        let mut db = PgConnection::connect(&url).await.unwrap();
        let data: String = sqlx::query_scalar("SHOW data_directory").fetch_one(&mut db).await.unwrap();
        Cluster { url, data: data.into(), keeper, reservation: None }
    }

    pub async fn stop(&mut self) {
        self.pg_ctl(&["stop", "--mode", "fast"]).await;
        let port = url::Url::parse(&self.url).unwrap().port().unwrap();
        let socket = self.reservation.insert(TcpSocket::new_v4().unwrap());
        socket.set_reuseaddr(true).unwrap();
        socket.bind(SocketAddr::from(([127, 0, 0, 1], port))).unwrap();
    }

    pub async fn start(&mut self) {
        self.reservation = None;
        self.pg_ctl(&["start", "--log", "server.log"]).await;
    }

    /// Restarts the server with TLS on.
    pub async fn serve_tls(&mut self, identity: &Identity) {
        let owner = fs::metadata(&self.data).unwrap();
        let pem = |tag, der: &[u8]| pem::encode(&pem::Pem::new(tag, der));
        for (name, text) in [
            ("server.crt", pem("CERTIFICATE", &identity.certificate)),
            ("server.key", pem("PRIVATE KEY", identity.key.secret_der())),
            ("postgresql.auto.conf", "ssl = on\n".to_owned()),
        ] {
            let path = self.data.join(name);
            fs::write(&path, text).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
            chown(&path, Some(owner.uid()), Some(owner.gid())).unwrap();
        }
        self.stop().await;
        self.start().await;
    }

    async fn pg_ctl(&self, args: &[&str]) {
        let last_start = fs::read_to_string(self.data.join("postmaster.opts")).unwrap();
        let server = Path::new(last_start.split_whitespace().next().unwrap());
        let owner = fs::metadata(&self.data).unwrap();
        let mut command = Command::new(server.with_file_name("pg_ctl"));
        command.args(args).args(["--wait", "--silent", "--pgdata", "."]).current_dir(&self.data);
        command.uid(owner.uid()).gid(owner.gid());
        assert!(spawn_blocking(move || command.status()).await.unwrap().unwrap().success(), "pg_ctl {args:?}");
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.keeper.wait();
    }
}
