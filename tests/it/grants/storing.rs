//! Whose grant a call gets, and how grants are stored, listed and ended.

use futures_util::future::join_all;

use super::*;
use crate::support::grpc::proto;
use crate::support::{Grpc, Origin};

async fn stored_grants(gateway: &Gateway) -> String {
    gateway.site.select("SELECT CAST(COUNT(*) AS TEXT) FROM grants").await
}

#[tokio::test]
async fn each_call_has_its_own_end_users_token_even_when_the_cache_holds_few() {
    let gateway = Site::new().await.set("limits.org_grant_cache_bytes", 4000).start().await;
    let (provider, tool) = connected(&gateway).await;
    let people: Vec<_> = (0..20).map(|number| format!("p{number}")).chain(["P1".into(), "a/b?c".into()]).collect();
    for person in &people {
        let path = grant(&person.replace('/', "%2F").replace('?', "%3F"));
        gateway.put(&path, provider.issue(person)).await.expect(200);
    }
    join_all(people.iter().cycle().take(100).map(|person| assert_serves(&tool, person))).await;
    let cached = gateway.metrics().await.sum("toolgate_grant_cache_bytes", &[]);
    assert!((1.0..=4000.0).contains(&cached), "{cached}");

    let claimed = json!({"end_user_id": "p1"});
    let nobody = tool.call_with(json!({"arguments": claimed, "variables": claimed})).await;
    assert!(nobody.failure("needs_authorization", false).contains("end_user_id"));
    assert_eq!(provider.api.requests().len(), 100);
}

#[tokio::test]
async fn grpc_and_a_job_name_the_integration_and_the_job_can_be_retried_after_consent() {
    let gateway = Gateway::start().await;
    let (provider, tool) = connected(&gateway).await;
    let request = proto::CallRequest { tool: tool.name.clone(), end_user_id: "ann".into(), ..Default::default() };
    let answer = Grpc::connect(gateway.addr).await.call(request).await.unwrap();
    assert_eq!([answer.outcome, answer.integration], ["needs_authorization", "shop"]);

    tool.call_with(json!({"end_user_id": "ann", "call_id": "job", "background": true})).await.expect(202);
    let job = async || gateway.get("/v1/calls/job").await.json;
    eventually("the job to die", async || job().await["state"] == "dead").await;
    assert_eq!(job().await["response"]["integration"], "shop");
    sign_in(&gateway, &provider, "ann", None).await;
    gateway.post("/v1/calls/job/retry", json!({})).await.expect(202);
    eventually("the job to be done", async || job().await["response"]["result"]["person"] == "ann").await;
}

#[tokio::test]
async fn a_call_that_needed_authorization_can_be_sent_again_under_its_id() {
    let gateway = Gateway::start().await;
    let (provider, _) = connected(&gateway).await;
    for delivery in ["standard", "at_most_once"] {
        let tool = shop_tool(&gateway, "/me", json!({"delivery": delivery})).await;
        let call = json!({"end_user_id": delivery, "call_id": delivery, "session_id": "s1"});
        tool.call_with(call.clone()).await.outcome("needs_authorization");
        sign_in(&gateway, &provider, delivery, None).await;
        tool.call_with(call).await.outcome("ok");
    }
}

#[tokio::test]
async fn a_shared_grant_serves_everyone_and_whatever_names_a_grant_needs_the_scope_call() {
    let gateway = Gateway::start().await;
    let (provider, tool) = connected(&gateway).await;
    sign_in(&gateway, &provider, "robot", None).await;
    let key = gateway.post("/v1/keys", json!({"org_id": "default", "scopes": ["agent:write"]})).await.json;
    let (editor, mut auth) = (gateway.with_key(key["key"].as_str()), provider.auth());
    auth["shared_grant"] = json!("robot");
    let (as_robot, test, preview) = (json!({"end_user_id": "robot"}), tool.path() + "/test", tool.path() + "/preview");
    for reply in [
        editor.get(&format!("{SHOP}/grants")).await,
        editor.get(&grant("robot")).await,
        editor.post(&test, as_robot.clone()).await,
        editor.post(&preview, as_robot.clone()).await,
        editor.patch(SHOP, json!({"auth": auth})).await,
    ] {
        reply.refusal(403, "forbidden");
    }
    assert_eq!(editor.post(&preview, json!({})).await.json["headers"]["authorization"], "Bearer [redacted]");
    assert_eq!(gateway.post(&preview, json!({"end_user_id": "ann"})).await.json["outcome"], "needs_authorization");
    assert_eq!(gateway.post(&test, as_robot).await.json["result"]["person"], "robot");

    gateway.patch(SHOP, json!({"auth": auth})).await.expect(200);
    editor.post(&test, json!({})).await.refusal(403, "forbidden");
    for reply in [tool.call().await, call_as(&tool, "ann").await] {
        assert_eq!(reply.outcome("ok")["result"]["person"], "robot");
    }
    gateway.delete(&grant("robot")).await.expect(204);
    assert_eq!(gateway.post(&preview, json!({})).await.json["outcome"], "needs_authorization");
}

#[tokio::test]
async fn grants_are_listed_in_pages_up_to_a_limit_and_forgotten() {
    let (gateway, origin) = (Site::new().await.set("limits.org_grants", 3).start().await, Origin::start().await);
    shop(&gateway, &origin, json!({"auth": {"type": "user_token"}})).await;
    let tool = shop_tool(&gateway, "", json!({})).await;
    let put = async |person, expires_in: Value| {
        gateway.put(&grant(person), json!({"access_token": "own-token", "expires_in": expires_in})).await
    };
    for (person, expires_in) in [("cy", json!(null)), ("ann", json!(3600)), ("bob", json!(0)), ("cy", json!(null))] {
        put(person, expires_in).await.expect(200);
    }
    put("di", json!(null)).await.refusal(409, "conflict");
    let first = gateway.get(&format!("{SHOP}/grants?limit=2")).await.expect(200);
    let states = Vec::from_iter(
        first.json["data"].as_array().unwrap().iter().map(|grant| [&grant["end_user_id"], &grant["state"]]),
    );
    assert_eq!(states, [["ann", "active"], ["bob", "needs_authorization"]]);
    assert!(first.json["data"][0]["expires_at"].is_string() && !first.text.contains("own-token"));
    let rest = gateway.get(&format!("{SHOP}/grants?cursor={}", first.json["next_cursor"].as_str().unwrap())).await.json;
    assert_eq!(
        rest,
        json!({"data": [{"end_user_id": "cy", "state": "active", "scope": null, "expires_at": null}], "next_cursor": null})
    );

    call_as(&tool, "bob").await.outcome("needs_authorization");
    call_as(&tool, "ann").await.outcome("ok");
    assert_eq!(origin.last_request().header("authorization"), Some("Bearer own-token"));
    gateway.delete(&grant("ann")).await.expect(204);
    call_as(&tool, "ann").await.outcome("needs_authorization");
    gateway.delete(&grant("ann")).await.refusal(404, "not_found");
    put("di", json!(null)).await.expect(200);

    for (field, value) in [
        ("access_token", json!("a\nb")),
        ("access_token", json!(" ")),
        ("refresh_token", json!("r")),
        ("expires_in", json!(-1)),
    ] {
        let mut body = json!({"access_token": "a"});
        body[field] = value;
        assert_eq!(faulty_field(gateway.put(&grant("cy"), body).await), field);
    }
    gateway
        .post(&format!("{}/authorize", grant("cy")), json!({"redirect_uri": "https://a.test/"}))
        .await
        .refusal(422, "validation");
}

#[tokio::test]
async fn a_move_a_change_of_type_and_a_deletion_end_the_grants_but_only_by_force() {
    let (gateway, elsewhere) = (Gateway::start().await, Origin::start().await);
    let (provider, tool) = connected(&gateway).await;
    let mut moved_auth = provider.auth();
    moved_auth["token_url"] = json!(elsewhere.url());
    sign_in(&gateway, &provider, "ann", None).await;
    gateway.patch(SHOP, json!({"base_url": provider.api.url() + "/v2", "auth": provider.auth()})).await.expect(200);
    assert_serves(&tool, "ann").await;
    for patch in [
        json!({"base_url": elsewhere.url(), "auth": provider.auth()}),
        json!({"auth": moved_auth}),
        json!({"auth": {"type": "user_token"}}),
    ] {
        gateway.patch(SHOP, patch.clone()).await.refusal(409, "conflict");
        assert_eq!(state(&gateway, "ann").await, "active");
        gateway.patch(&format!("{SHOP}?force=true"), patch).await.expect(200);
        call_as(&tool, "ann").await.outcome("needs_authorization");
        gateway.put(&grant("ann"), json!({"access_token": "a"})).await.expect(200);
    }
    assert_eq!(elsewhere.connections(), 0);
    gateway.delete(&tool.path()).await.expect(204);
    gateway.delete(SHOP).await.refusal(409, "conflict");
    gateway.delete(&format!("{SHOP}?force=true")).await.expect(204);
    eventually("the ended grants to be deleted", async || stored_grants(&gateway).await == "0").await;
}

#[tokio::test]
async fn an_organisations_grants_go_with_it() {
    let gateway = Site::new().await.set("egress.allow_orgs", vec!["*"]).start().await;
    let tenant = gateway.new_org("acme").await;
    sign_in(&tenant, &connected(&tenant).await.0, "ann", None).await;
    assert_eq!(stored_grants(&gateway).await, "1");
    gateway.delete("/v1/orgs/acme").await.expect(204);
    eventually("its grants to be deleted", async || stored_grants(&gateway).await == "0").await;
}

#[tokio::test]
async fn reseal_moves_every_secret_of_an_integration_and_its_grants() {
    let gateway = Gateway::start().await;
    let (provider, tool) = connected(&gateway).await;
    gateway.patch(SHOP, json!({"headers": {"X-A": "kept"}})).await.expect(200);
    sign_in(&gateway, &provider, "ann", Some(0)).await;
    let asked =
        gateway.post(&format!("{}/authorize", grant("bob")), json!({"redirect_uri": "https://a.test/"})).await.json;
    let rotated = gateway.site.clone().env("TOOL_SECRET_KEY", &Site::secret_key(2));
    gateway.stop("TERM").await;

    let exit = rotated.clone().env("TOOL_SECRET_KEY_PREVIOUS", &Site::secret_key(1)).run(&["reseal"]).await;
    assert!(exit.stdout.ends_with("Resealed 5 values; 0 are under another key.\n"), "{exit:?}");
    let gateway = rotated.start().await;
    gateway
        .post(&format!("{}/exchange", grant("bob")), json!({"code": "bob", "state": asked["state"]}))
        .await
        .expect(200);
    assert_serves(&tool.via(&gateway), "ann").await;
    assert_eq!(provider.api.last_request().header("x-a"), Some("kept"));
}
