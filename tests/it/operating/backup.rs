//! `toolgate backup`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::net::closed_port;

#[tokio::test]
async fn the_copy_of_a_store_under_writes_is_private_and_serves() {
    let (site, origin) = (sqlite_site().await, Origin::start().await);
    let gateway = site.start().await;
    let tool = gateway.tool(&origin.url()).await;
    let path = format!("/v1/tools/{}", tool.id);

    let mut copying = site.spawn(&["backup", "copy.db"], "");
    eventually("the backup to end", async || {
        send(&gateway, Method::PATCH, &path, json!({"description": "Changed."})).await.expect(200);
        copying.has_ended()
    })
    .await;
    let (exit, copy) = (copying.exit().await, fs::metadata(site.path("copy.db")).unwrap());
    assert_eq!(exit.code, Some(0), "{exit:?}");
    assert!(exit.stdout.contains(&format!("{} bytes", copy.len())), "{exit:?}");
    assert_eq!(copy.permissions().mode() & 0o777, 0o600);
    let names = fs::read_dir(site.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(names.filter(|name| name.starts_with("copy")).collect::<Vec<_>>(), ["copy.db"]);
    let later = gateway.tool(&origin.url()).await;

    let restored = site.set("store.url", "sqlite://copy.db").start().await;
    tool.via(&restored).call().await.outcome("ok");
    assert!(origin.last_request().is_signed_with(&tool.secret));
    later.via(&restored).call().await.outcome("unknown_tool");
}

#[tokio::test]
async fn it_overwrites_nothing_and_makes_no_folder() {
    let gateway = sqlite_site().await.start().await;
    let taken = gateway.site.write("taken.db", "precious");
    assert_complaint(&gateway.site.run(&["backup", "taken.db"]).await, 1, "exists already");
    assert_eq!(fs::read_to_string(taken).unwrap(), "precious");
    assert_complaint(&gateway.site.run(&["backup", "missing/copy.db"]).await, 1, "missing/copy.db");
}

#[tokio::test]
async fn without_an_sqlite_store_there_is_no_copy() {
    let (site, port) = (sqlite_site().await, closed_port());
    assert_complaint(&site.run(&["backup", "copy.db"]).await, 1, STORE_FILE);
    let postgres = site.clone().set("store.url", format!("postgres://user@{}/db", port.local_addr().unwrap()));
    assert_complaint(&postgres.run(&["backup", "copy.db"]).await, 1, "pg_dump");
    assert!(!site.path("copy.db").exists() && !site.path("data").exists());
}
