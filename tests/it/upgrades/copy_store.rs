//! `toolgate copy-store`.

use std::fs;

use super::released_stores::assert_holds;
use super::*;
use crate::support::{Origin, Site, net};

/// The same installation on SQLite and on an empty PostgreSQL database.
async fn sidecar_and_fleet() -> (Site, Site) {
    let fleet = Site::new().await.set("egress.allow_orgs", vec!["*"]);
    fleet.require_postgres();
    (fleet.clone().set("store.url", "sqlite://toolgate.db"), fleet)
}

async fn copy(from: &Site, to: &str) -> crate::support::Exit {
    from.run(&["copy-store", "--to", to]).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_fleet_goes_on_where_the_sidecar_stopped() {
    let ((sidecar, fleet), origin) = (sidecar_and_fleet().await, Origin::start().await);
    let gateway = sidecar.clone().set("background.concurrency", 0).start().await;
    let acme = gateway.new_org("acme").await;
    let fields =
        json!({"delivery": "at_most_once", "description": "Caf\u{e9} 'x' \\ \u{1f980}", "headers": {"X-Key": "k"}});
    let tool = acme.tool_with(&origin.url(), fields).await;
    acme.put("/v1/agents/a/tools", json!({"tool_ids": [tool.id]})).await.expect(200);
    tool.call_with(json!({"call_id": "claim"})).await.outcome("ok");
    for number in 0..120 {
        tool.call_with(json!({"call_id": format!("job{number}"), "background": true})).await.expect(202);
    }
    let tools = acme.get("/v1/agents/a/tools").await.json;
    assert!(copy(&sidecar, fleet.store_url()).await.complaint().contains("stop it first"));
    gateway.stop("TERM").await;

    let exit = copy(&sidecar, fleet.store_url()).await;
    assert!(exit.code == Some(0) && exit.stdout.contains("\ncalls: 121\n"), "{exit:?}");
    let replica = fleet.start().await;
    let acme = replica.with_key(acme.key());
    assert_eq!(acme.get("/v1/agents/a/tools").await.json, tools);
    assert_eq!(tool.via(&acme).call_with(json!({"call_id": "claim"})).await.outcome("ok")["replayed"], true);
    origin.wait_for_requests(121).await;
    let last = origin.last_request();
    assert!(last.is_signed_with(&tool.secret) && last.header("x-key") == Some("k"));
    acme.tool(&origin.url()).await;

    assert!(copy(&sidecar, fleet.store_url()).await.complaint().contains("is not empty"));
    assert_eq!(fleet.select("SELECT COUNT(*)::text FROM tools").await, "2");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_store_of_the_first_release_is_copied_whole() {
    let (sidecar, fleet) = sidecar_and_fleet().await;
    let released = |name| fs::read(format!("{}/tests/released/40bb74b/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    sidecar.write("toolgate.db", released("sqlite.db"));
    assert_eq!(copy(&sidecar, fleet.store_url()).await.code, Some(0));

    let expected: Value = serde_json::from_slice(&released("sqlite.expected.json")).unwrap();
    let replica = fleet.env("TOOL_SECRET_KEY", &Site::secret_key(b'k')).set("background.concurrency", 0).start().await;
    assert_holds(&replica.with_key(expected["key"].as_str()).get("/v1/tools").await.json, &expected["tools"]);
    assert_holds(&replica.get("/v1/orgs").await.json, &expected["orgs"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_copy_that_fails_or_differs_leaves_nothing_behind() {
    let (sidecar, fleet) = sidecar_and_fleet().await;
    sidecar.start().await.new_org("acme").await;
    sidecar.execute("UPDATE orgs SET name = 'a' || char(0) || 'b' WHERE id = 'acme'").await;
    assert!(copy(&sidecar, fleet.store_url()).await.complaint().contains("cannot copy orgs"));
    assert_eq!(fleet.select("SELECT COUNT(*)::text FROM pg_tables WHERE schemaname = 'public'").await, "0");

    sidecar.execute("UPDATE orgs SET name = 'acme' WHERE id = 'acme'").await;
    fleet.start().await;
    let garble =
        "CREATE FUNCTION garble() RETURNS trigger AS 'BEGIN NEW.name = ''x''; RETURN NEW; END' LANGUAGE plpgsql;
                  CREATE TRIGGER garble BEFORE INSERT ON orgs FOR EACH ROW EXECUTE FUNCTION garble()";
    fleet.execute(garble).await;
    assert!(copy(&sidecar, fleet.store_url()).await.complaint().contains("the copy of orgs differs"));
    assert_eq!(fleet.select("SELECT string_agg(name, ' ') FROM orgs").await, "Default");
}

#[tokio::test]
async fn a_wrong_source_or_target_is_named_and_no_password_is_shown() {
    let (site, closed) = (Site::new().await.set("store.url", "sqlite://toolgate.db"), net::closed_port());
    let down = format!("postgres://toolgate:hunter2@{}/db", closed.local_addr().unwrap());
    assert!(copy(&site, &down).await.complaint().contains("toolgate.db"));
    assert!(!site.path("toolgate.db").exists());
    site.start().await;
    assert!(copy(&site, "sqlite://other.db").await.complaint().contains("postgres://"));
    assert!(copy(&site.clone().set("store.url", down.as_str()), &down).await.complaint().contains("pg_dump"));
    let exit = copy(&site, &down).await;
    assert!(exit.complaint().contains("--to") && !exit.stderr.contains("hunter2"), "{exit:?}");
}
