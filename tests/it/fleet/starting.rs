//! Replicas that start at the same moment.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_start_together_on_an_empty_database_make_one_admin_key() {
    let site = site().await.without_env("TOOLGATE_ADMIN_KEY");
    // A config file each, as one would be rewritten while another process reads it.
    let sites = join_all((0..4).map(async |_| {
        Site::bare().await.set("store.url", site.store_url()).env("TOOL_SECRET_KEY", &Site::secret_key(1))
    }));
    let sites = sites.await;
    let replicas = join_all(sites.iter().map(Site::start)).await;
    let printed = || replicas.iter().map(|replica| replica.process.stdout()).collect::<String>();
    eventually("a key", async || !printed().is_empty()).await;

    let first_line = printed().lines().next().unwrap().to_owned();
    for replica in &replicas {
        let admin = replica.with_key(first_line.split_whitespace().last());
        eventually("the key to work", async || admin.get("/v1/orgs/default").await.status == 200).await;
    }
    assert_eq!(printed().lines().count(), 1, "{}", printed());
}
