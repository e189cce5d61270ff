//! `keygen`, `check-config`, the environment, and starts that fail.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tokio::net::TcpListener;

use crate::support::{ADMIN_KEY, Origin, Site, net, tool_body};

#[tokio::test]
async fn keygen_prints_a_fresh_key_that_seals() {
    let site = Site::new().await;
    let (first, second) = (site.run_verbatim(&["keygen"]).await, site.run_verbatim(&["keygen"]).await);
    assert_eq!(first.code, Some(0));
    assert_ne!(first.stdout, second.stdout);
    let key = first.stdout.trim_end();
    assert_eq!(BASE64_STANDARD.decode(key).unwrap().len(), 32);

    let (gateway, origin) = (site.env("TOOL_SECRET_KEY", key).start().await, Origin::start().await);
    gateway.tool(&origin.url()).await.call().await.outcome("ok");
}

#[tokio::test]
async fn check_config_accepts_the_defaults_and_good_files() {
    let site = Site::bare().await;
    assert_eq!(site.run_verbatim(&["check-config"]).await.code, Some(0));
    for text in ["", "\u{feff}[server]\r\nworkers = 2\r\n", "[server]\nbody_timeout_secs = 0.5\nidle_timeout_secs = 5"]
    {
        let exit = site.run_verbatim(&["check-config", "--config", &site.write("good.toml", text)]).await;
        assert_eq!(exit.code, Some(0), "{text}: {exit:?}");
    }
    assert!(!site.path("data").exists(), "checking must not create a store");
}

#[tokio::test]
async fn check_config_names_the_key_and_line_at_fault() {
    let site = Site::bare().await;
    for (section, key, value) in [
        ("server", "wrokers", "2"),
        ("server", "workers", "\"two\""),
        ("server", "workers", "-1"),
        ("server", "listen", "\"nowhere\""),
        ("server", "body_timeout_secs", "-1.0"),
        ("store", "url", "\"mysql://db.example.test/toolgate\""),
        ("egress", "allow", "[\"10.0.0.0/33\"]"),
        ("egress", "deny_hosts", "[\"not a host\"]"),
        ("dns", "nameservers", "[\"not an address\"]"),
    ] {
        site.write("bad.toml", format!("{}[{section}]\n{key} = {value}\n", "# filler\n".repeat(45)));
        let exit = site.run_verbatim(&["check-config", "--config", "bad.toml"]).await;
        assert_eq!(exit.code, Some(2), "{key} = {value}: {exit:?}");
        assert!(exit.complaint().contains(key) && exit.complaint().contains("47"), "{exit:?}");
    }
}

#[tokio::test]
async fn an_unreadable_config_file_is_named() {
    let site = Site::bare().await;
    site.write("syntax.toml", "[server\n");
    site.write("binary.toml", [0xFF, 0xFE, 0]);
    for file in ["missing.toml", "syntax.toml", "binary.toml"] {
        let exit = site.run_verbatim(&["check-config", "--config", file]).await;
        assert_eq!(exit.code, Some(2), "{exit:?}");
        assert!(exit.complaint().contains(file), "{exit:?}");
    }
}

#[tokio::test]
async fn a_bad_config_ends_the_start_with_code_2() {
    let site = Site::bare().await;
    for (site, key) in [
        (site.clone().set("limits.in_flihgt", 1), "in_flihgt"),
        (site.clone().env("TOOLGATE__LIMITS__IN_FLIHGT", "1"), "in_flihgt"),
        (site.clone().env("TOOLGATE__LIMITS__IN_FLIGHT", "many"), "in_flight"),
    ] {
        let exit = site.run(&["serve"]).await;
        assert_eq!(exit.code, Some(2), "{exit:?}");
        assert!(exit.complaint().to_lowercase().contains(key), "{exit:?}");
    }
}

#[tokio::test]
async fn an_unusable_key_ends_the_start_without_being_shown() {
    let site = Site::new().await;
    let short = BASE64_STANDARD.encode([7; 31]);
    for (name, value) in [
        ("TOOL_SECRET_KEY", "not*base64"),
        ("TOOL_SECRET_KEY", &short),
        ("TOOL_SECRET_KEY_PREVIOUS", "not*base64"),
        ("TOOLGATE_ADMIN_KEY", "fifteen-letters"),
    ] {
        let exit = site.clone().env(name, value).run(&["serve"]).await;
        assert!(exit.complaint().contains(name) && !exit.complaint().contains(value), "{exit:?}");
    }

    let site = site.without_env("TOOL_SECRET_KEY").env("TOOL_SECRET_KEY_FILE", "missing");
    assert!(site.run(&["serve"]).await.complaint().contains("TOOL_SECRET_KEY_FILE"));
}

#[tokio::test]
async fn a_taken_port_ends_the_start() {
    let site = Site::new().await;
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let addr = taken.local_addr().unwrap().to_string();
    for key in ["server.listen", "server.ops_listen"] {
        let exit = site.clone().set(key, addr.as_str()).run(&["serve"]).await;
        assert!(exit.complaint().contains(&addr), "{exit:?}");
    }
}

#[tokio::test]
async fn a_second_gateway_cannot_share_the_port_of_the_first() {
    let first = Site::new().await.set("server.workers", 2).start().await;
    let addr = first.addr.to_string();
    let exit = Site::new().await.set("server.listen", addr.as_str()).run(&["serve"]).await;
    assert!(exit.complaint().contains(&addr), "{exit:?}");
}

#[tokio::test]
async fn an_unusable_ca_file_ends_the_start() {
    let site = Site::new().await;
    site.write("empty.pem", "no certificate here");
    for file in ["missing.pem", "empty.pem"] {
        let exit = site.clone().set("egress.ca_files", vec![file]).run(&["serve"]).await;
        assert!(exit.complaint().contains(file), "{exit:?}");
    }
}

#[tokio::test]
async fn a_store_out_of_reach_ends_the_start_without_showing_its_password() {
    let closed = net::closed_port();
    let url = format!("postgres://toolgate:hunter2@{}/toolgate", closed.local_addr().unwrap());
    let exit = Site::new().await.set("store.url", url).run(&["serve"]).await;
    assert!(!exit.complaint().contains("hunter2"), "{exit:?}");
}

#[tokio::test]
async fn the_environment_overrides_the_file() {
    let site = Site::new().await.set("limits.org_tools", 50);
    let gateway = site.env("TOOLGATE__LIMITS__ORG_TOOLS", "1").start().await;
    for status in [201, 409] {
        gateway.post("/v1/tools", tool_body("https://shop.example.test/", json!({}))).await.expect(status);
    }
}

#[tokio::test]
async fn keys_can_come_from_files() {
    let mut site = Site::new().await;
    for (name, key) in [("TOOL_SECRET_KEY", Site::secret_key(1).as_str()), ("TOOLGATE_ADMIN_KEY", ADMIN_KEY)] {
        let file = site.write(name, format!("{key}\n"));
        site = site.without_env(name).env(&format!("{name}_FILE"), &file);
    }
    let (gateway, origin) = (site.start().await, Origin::start().await);
    gateway.tool(&origin.url()).await.call().await.outcome("ok");
}

#[tokio::test]
async fn an_admin_key_is_generated_for_an_empty_store_and_printed_once() {
    let site = Site::new().await.without_env("TOOLGATE_ADMIN_KEY");
    let first = site.start().await.stop("TERM").await;
    let output = first.stdout + &first.stderr;
    let mut words = output.split(|c: char| c.is_whitespace() || c == '"');
    let key = words.find(|word| word.starts_with("tg_")).expect("a key in the output");
    assert!(!site.store_reveals(key).await);

    let gateway = site.start().await;
    gateway.with_key(Some(key)).post("/v1/calls", json!({"tool": "any"})).await.outcome("unknown_tool");
    let second = gateway.stop("TERM").await;
    assert!(!second.stdout.contains("tg_") && !second.stderr.contains("tg_"), "{second:?}");
}
