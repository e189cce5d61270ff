//! The mail to an organisation's admins about a failing tool.

use std::net::SocketAddr;

use serde_json::json;

use super::{assert_holds_no_values, fail, fickle_origin, once_failed, prompt_site};
use crate::support::smtp::Smtp;
use crate::support::{Ca, Gate, Gateway, Site, Tool, eventually, net, tool_body};

const FROM: &str = "toolgate@example.test";
const ADMINS: [&str; 1] = ["ada@example.test"];

/// Mails at the second failure.
async fn mailing_site(server: SocketAddr) -> Site {
    let site = prompt_site().await.set("failures.failures_to_mail", 2);
    site.set("mail.smtp_url", format!("smtp://{server}")).set("mail.from", FROM)
}

async fn start_with_admins(site: &Site) -> Gateway {
    let gateway = site.start().await;
    gateway.patch("/v1/orgs/default", json!({"admin_emails": ADMINS})).await.expect(200);
    gateway
}

async fn fail_twice(tool: &Tool) {
    tokio::join!(fail(tool), fail(tool));
}

#[tokio::test]
async fn admins_get_one_mail_per_tool_at_the_threshold_even_over_a_restart() {
    let (smtp, origin) = (Smtp::start().await, fickle_origin().await);
    let site = mailing_site(smtp.addr).await;
    let gateway = start_with_admins(&site).await;
    let named = async |name: &str| gateway.tool_with(&origin.url(), json!({"name": name})).await;
    let (first, second, below) = (named("orders").await, named("refunds").await, named("stock").await);
    fail(&below).await;
    once_failed(&gateway, &below, 1).await;
    fail_twice(&first).await;

    let mail = smtp.wait_for_mails(1).await.remove(0);
    assert_eq!(mail.from, FROM);
    assert_eq!(mail.to, ADMINS);
    assert!(mail.text.contains(&first.name), "{}", mail.text);
    assert_holds_no_values(&mail.text);

    gateway.stop("TERM").await;
    let gateway = site.start().await;
    fail_twice(&first.via(&gateway)).await;
    once_failed(&gateway, &first, 4).await;
    // A repeat about the first tool would have come before this one.
    fail_twice(&second.via(&gateway)).await;
    let mails = smtp.wait_for_mails(2).await;
    assert_eq!(mails.len(), 2, "{mails:?}");
    assert!(mails[1].text.contains(&second.name), "{mails:?}");
}

#[tokio::test]
async fn a_tool_still_failing_after_the_period_is_mailed_about_again() {
    let (smtp, origin) = (Smtp::start().await, fickle_origin().await);
    let gateway = start_with_admins(&mailing_site(smtp.addr).await.set("failures.mail_every_hours", 0.0003)).await;
    let tool = gateway.tool(&origin.url()).await;
    eventually("a second mail", async || {
        fail(&tool).await;
        smtp.mails().len() >= 2
    })
    .await;
    assert!(smtp.mails()[1].text.contains(&tool.name));
}

#[tokio::test]
async fn calls_and_counts_go_on_while_the_mail_server_stalls() {
    let gate = Gate::default();
    let (smtp, origin) = (Smtp::behind(&gate).await, fickle_origin().await);
    let gateway = start_with_admins(&mailing_site(smtp.addr).await).await;
    let tool = gateway.tool(&origin.url()).await;
    fail_twice(&tool).await;
    eventually("a connection to the mail server", async || smtp.connections() > 0).await;

    tool.call().await.outcome("ok");
    fail(&tool).await;
    assert_eq!(once_failed(&gateway, &tool, 3).await["recent_failures"], 3);
    gate.open();
    assert_eq!(smtp.wait_for_mails(1).await[0].to, ADMINS);
}

#[tokio::test]
async fn calls_and_counts_go_on_while_the_mail_server_is_dead() {
    let (closed, origin) = (net::closed_port(), fickle_origin().await);
    let gateway = start_with_admins(&mailing_site(closed.local_addr().unwrap()).await).await;
    let tool = gateway.tool(&origin.url()).await;
    for count in [2, 4] {
        fail_twice(&tool).await;
        assert_eq!(once_failed(&gateway, &tool, count).await["recent_failures"], count);
        tool.call().await.outcome("ok");
    }
}

#[tokio::test]
async fn the_mail_server_is_no_destination_though_its_address_is_allowed() {
    let smtp = Smtp::start().await;
    let url = format!("https://{}/", smtp.addr);
    let site = Site::new().await;
    let saved_earlier = site.start().await.tool(&url).await;
    let site = site.set("mail.smtp_url", format!("smtp://{}", smtp.addr)).set("mail.from", FROM);
    let gateway = site.start().await;

    gateway.post("/v1/tools", tool_body(&url, json!({}))).await.refusal(422, "private_address");
    gateway.post("/v1/tools/test", json!({"url": url, "method": "GET"})).await.refusal(400, "private_address");
    saved_earlier.via(&gateway).call().await.failure("blocked", false);
    assert_eq!(smtp.connections(), 0);
}

#[tokio::test]
async fn each_admin_gets_a_mail_of_their_own_whoever_else_is_refused() {
    let (smtp, origin) = (Smtp::start().await, fickle_origin().await);
    let gateway = mailing_site(smtp.addr).await.set("mail.from", "Toolgate <tools@bücher.example.test>").start().await;
    let admins = ["ada@example.test", "gone@example.test", "bo@example.test"];
    gateway.patch("/v1/orgs/default", json!({"admin_emails": admins})).await.expect(200);
    fail_twice(&gateway.tool(&origin.url()).await).await;

    let mails = smtp.wait_for_mails(2).await;
    assert_eq!([&mails[0].to, &mails[1].to], [&[admins[0]], &[admins[2]]]);
    let ids = [0, 1].map(|at| mails[at].text.lines().find_map(|line| line.strip_prefix("Message-ID: <")).unwrap());
    assert!(ids[0] != ids[1] && ids[0].ends_with("@xn--bcher-kva.example.test>"), "{ids:?}");
    assert_eq!(mails[0].client, "xn--bcher-kva.example.test");
    assert!(mails[0].text.contains("Auto-Submitted: auto-generated") && !mails[0].text.contains(admins[2]));
}

#[tokio::test]
async fn a_password_goes_over_tls_if_the_server_offers_it() {
    let origin = fickle_origin().await;
    for (url, ca, sign_ins, client) in [
        ("smtp://user:password@HOST", Some(Ca::trusted()), &[true][..], "example.test"),
        ("smtp://HOST/gateway.example.test?tls=required", Some(Ca::trusted()), &[], "gateway.example.test"),
        ("smtp://user:password@HOST", None, &[false], "example.test"),
        ("smtp://user:password@HOST?tls=never", Some(&Ca::new("Unknown")), &[false], "example.test"),
        ("smtp://HOST", Some(&Ca::new("Unknown")), &[], "example.test"),
    ] {
        let smtp = Smtp::start().await;
        ca.into_iter().for_each(|ca| smtp.offer_starttls(ca.issue(&["127.0.0.1"])));
        let site = mailing_site(smtp.addr).await.set("mail.smtp_url", url.replace("HOST", &smtp.addr.to_string()));
        let gateway = start_with_admins(&site).await;
        fail_twice(&gateway.tool(&origin.url()).await).await;
        let mail = smtp.wait_for_mails(1).await.remove(0);
        assert_eq!((&smtp.sign_ins()[..], &*mail.client), (sign_ins, client), "{url}");
        assert_eq!(mail.is_encrypted, sign_ins == [true] || url.contains("required"), "{url}");
    }
}

#[tokio::test]
async fn a_password_goes_to_no_server_whose_certificate_is_not_trusted() {
    let (smtp, origin) = (Smtp::start().await, fickle_origin().await);
    smtp.offer_starttls(Ca::new("Unknown").issue(&["127.0.0.1"]));
    let site = mailing_site(smtp.addr).await.set("mail.smtp_url", format!("smtp://user:hush@{}", smtp.addr));
    let gateway = start_with_admins(&site).await;
    fail_twice(&gateway.tool(&origin.url()).await).await;
    eventually("the mail to fail", async || gateway.process.stderr().contains("cannot mail")).await;
    assert!(smtp.sign_ins().is_empty() && !gateway.process.stderr().contains("hush"));
}
