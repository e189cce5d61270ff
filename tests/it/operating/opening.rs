//! Stores that a gateway must keep its hands off.

use super::*;

#[tokio::test]
async fn a_store_newer_than_the_binary_is_refused() {
    let site = Site::new().await;
    site.start().await.stop("TERM").await;
    let from_the_future = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
                           SELECT 9999, description, success, checksum, 0 FROM _sqlx_migrations LIMIT 1";
    site.execute(from_the_future).await;
    for command in ["serve", "reseal"] {
        assert_complaint(&site.run(&[command]).await, 1, "newer than this binary (it has migration 9999)");
    }
}

#[tokio::test]
async fn one_sqlite_file_has_one_gateway_until_that_dies() {
    let (site, origin) = (sqlite_site().await, Origin::start().await);
    let first = site.start().await;
    std::os::unix::fs::symlink(site.path(STORE_FILE), site.path("alias.db")).unwrap();
    for second in [site.clone(), site.clone().set("store.url", "sqlite://alias.db")] {
        assert_complaint(&second.run(&["serve"]).await, 1, "another toolgate is serving");
    }
    let tool = first.tool(&origin.url()).await;

    first.stop("KILL").await;
    let next = site.start().await;
    tool.via(&next).call().await.outcome("ok");
}
