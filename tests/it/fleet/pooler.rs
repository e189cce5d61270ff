//! Replicas behind Debian's PgBouncer.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use futures_util::future::join_all;

use super::*;
use crate::support::{Origin, Process, net};

const NEEDED_SETTING: &str = "ignore_startup_parameters = extra_float_digits";

/// Gives the site with its store behind a PgBouncer that has these settings beside its defaults.
async fn behind_pooler(settings: &str) -> (Site, Process) {
    let (site, port) = (site().await, net::closed_port().local_addr().unwrap().port());
    let mut url = url::Url::parse(site.store_url()).unwrap();
    let users = site.write("users.txt", format!(r#""{}" "{}""#, url.username(), url.password().unwrap()));
    let server = format!("host={} port={}", url.host_str().unwrap(), url.port().unwrap_or(5432));
    let listening = format!("listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =");
    let file = format!("[databases]\n* = {server}\n[pgbouncer]\n{listening}\nauth_file = {users}\n{settings}\n");
    let mut command = Command::new("/usr/sbin/pgbouncer");
    // It refuses to run as root.
    let is_root = fs::metadata(&users).unwrap().uid() == 0;
    command.args(is_root.then_some("--user=nobody")).arg(site.write("pgbouncer.ini", file));
    let pooler = Process::spawn(command, "");
    eventually("PgBouncer to listen", async || pooler.stderr().contains("process up")).await;
    url.set_port(Some(port)).unwrap();
    (site.set("store.url", url.as_str()), pooler)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_setting_that_pgbouncer_needs_is_named() {
    let (site, _pooler) = behind_pooler("").await;
    let exit = site.run(&["serve"]).await;
    assert!(exit.complaint().contains(NEEDED_SETTING), "{exit:?}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_fleet_works_with_sessions_pooled() {
    a_fleet_works("pool_mode = session").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_fleet_works_with_transactions_pooled_on_three_connections() {
    a_fleet_works("pool_mode = transaction\ndefault_pool_size = 3").await;
}

async fn a_fleet_works(settings: &str) {
    let (site, _pooler) = behind_pooler(&format!("{NEEDED_SETTING}\n{settings}")).await;
    let (replicas, origin) = (pair(&site).await, Origin::start().await);
    let tool = shared_tool(&replicas, &origin.url(), json!({"delivery": "at_most_once", "timeout_ms": 30_000})).await;
    let job_and_claim = async |number: usize| {
        let (here, there) = (&replicas[number % 2], &replicas[1 - number % 2]);
        tool.via(here).call_with(json!({"call_id": format!("job{number}"), "background": true})).await.expect(202);
        for (replica, replayed) in [(here, false), (there, true)] {
            let claim = tool.via(replica).call_with(json!({"call_id": format!("claim{number}")})).await;
            assert_eq!(claim.outcome("ok")["replayed"], replayed);
        }
        delivered(there, &format!("job{number}")).await;
    };
    join_all((0..10).map(job_and_claim)).await;
    assert_eq!(origin.requests().len(), 20);

    shared_app_tool(&replicas, "show", json!({})).await;
    let mut app = App::connect(&replicas[0], SESSION).await;
    app.assert_quiet().await;
    assert_serves(&replicas[1], &mut app).await;
}
