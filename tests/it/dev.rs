//! `toolgate serve --dev`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Api, Gateway, Origin, Protocol, Reply, Site, eventually};

/// The call in the printed `curl` line.
struct Curl {
    url: String,
    key: String,
    body: String,
}

impl Curl {
    async fn printed_by(gateway: &Gateway) -> Curl {
        let find = || gateway.process.stdout().lines().find(|line| line.starts_with("curl ")).map(str::to_owned);
        eventually("the curl line", async || find().is_some()).await;

        // A real shell splits the line, with a function standing in for curl.
        let script = format!("curl() {{ printf '%s\\n' \"$@\"; }}; {}", find().unwrap());
        let output = Command::new("sh").args(["-c", &script]).output().unwrap();
        let words = String::from_utf8(output.stdout).unwrap();
        let word = |prefix: &str| {
            words.lines().find(|word| word.starts_with(prefix)).unwrap_or_else(|| panic!("no {prefix} in {words}"))
        };
        Curl {
            url: word("http://").to_owned(),
            key: word("Authorization: Bearer ").rsplit(' ').next().unwrap().to_owned(),
            body: word("{").to_owned(),
        }
    }

    fn api(&self, gateway: &Gateway) -> Api {
        gateway.with_key(Some(&self.key))
    }

    async fn send(&self, gateway: &Gateway) -> Reply {
        assert_eq!(self.url, format!("http://{}/v1/calls", gateway.addr));
        self.api(gateway).post_raw("/v1/calls", self.body.clone()).await
    }
}

#[tokio::test]
async fn the_printed_line_reaches_the_receiver_on_every_start() {
    let site = Site::bare().await;
    let mut keys = Vec::new();
    for _ in 0..2 {
        let gateway = site.start_with(&["--dev"]).await;
        let curl = Curl::printed_by(&gateway).await;
        let arguments = serde_json::from_str::<Value>(&curl.body).unwrap()["arguments"].take();
        let result = curl.send(&gateway).await.outcome("ok");
        assert_eq!(result["result"], json!({"signature_verified": true, "arguments": arguments}));
        keys.push(curl.key);
        assert_eq!(gateway.stop("TERM").await.code, Some(0));
    }
    assert_eq!(keys[0], keys[1]);
}

#[tokio::test]
async fn its_keys_are_private_files_in_its_own_folder() {
    let site = Site::bare().await;
    let gateway = site.start_with(&["--dev"]).await;
    let key = Curl::printed_by(&gateway).await.key;

    let files = fs::read_dir(site.path("data/dev")).unwrap().map(|entry| entry.unwrap().path());
    let holders: Vec<_> = files.filter(|path| fs::read_to_string(path).is_ok_and(|text| text.contains(&key))).collect();
    assert!(!holders.is_empty());
    for path in holders {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{path:?}");
    }
    assert!(!site.path("data/toolgate.db").exists());
}

#[tokio::test]
async fn it_may_call_plain_http_on_loopback() {
    let gateway = Site::bare().await.start_with(&["--dev"]).await;
    let api = Curl::printed_by(&gateway).await.api(&gateway);
    let origin = Origin::on(Protocol::Plain).start().await;
    for host in ["127.0.0.1", "localhost"] {
        api.tool(&origin.url_at(host)).await.call().await.outcome("ok");
    }
}

#[tokio::test]
async fn it_refuses_a_configured_store() {
    let site = Site::bare().await.set("store.url", "sqlite://real.db");
    let exit = site.run(&["serve", "--dev"]).await;
    assert_eq!(exit.code, Some(2), "{exit:?}");
    assert!(exit.complaint().contains("store.url"), "{exit:?}");
    assert!(!site.path("real.db").exists());
}
