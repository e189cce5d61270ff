//! Name resolution.

use hickory_resolver::proto::op::ResponseCode;

use super::*;
use crate::support::Dns;

const NAME: &str = "shop.example.test";

/// The site's own nameserver comes first.
async fn with_second_nameserver() -> (Gateway, Dns) {
    let (site, second) = (Site::new().await, Dns::start().await);
    let both = vec![site.dns.addr.to_string(), second.addr.to_string()];
    (site.set("dns.nameservers", both).start().await, second)
}

#[tokio::test]
async fn names_are_cached_and_resolved_as_absolute() {
    let (gateway, origin) = (Gateway::start().await, Origin::start().await);
    let dns = &gateway.site.dns;
    dns.set("shop.example.test", &["127.0.0.1", "::1"], 300);
    let tool = gateway.tool(&origin.url_at("shop.example.test")).await;
    tool.call().await.outcome("ok");

    // Were the name looked up again, the new connection would be blocked.
    dns.set("shop.example.test", &["127.0.0.2"], 300);
    origin.close_connections().await;
    gateway.settle().await;
    tool.call().await.outcome("ok");

    gateway.tool(&origin.url_at("intranet")).await.call().await.outcome("unreachable");
    let asked: HashSet<_> = dns.asked().into_iter().collect();
    assert_eq!(asked, HashSet::from(["shop.example.test", "intranet"].map(String::from)));
}

#[tokio::test]
async fn a_slow_first_nameserver_is_not_overruled_by_one_that_lacks_the_name() {
    let ((gateway, _second), origin) = (with_second_nameserver().await, Origin::start().await);
    for delay_ms in [20, 900] {
        let name = format!("slow-{delay_ms}.example.test");
        gateway.site.dns.set(&name, &["127.0.0.1"], 0);
        gateway.site.dns.delay(Duration::from_millis(delay_ms));
        gateway.tool(&origin.url_at(&name)).await.call().await.outcome("ok");
    }
}

#[tokio::test]
async fn the_first_nameserver_that_answers_is_believed() {
    let ((gateway, second), origin) = (with_second_nameserver().await, Origin::start().await);
    second.set(NAME, &["127.0.0.1"], 0);
    let error = gateway.tool(&origin.url_at(NAME)).await.call().await.failure("unreachable", false);
    assert!(error.contains("does not resolve"), "{error}");
}

#[tokio::test]
async fn a_nameserver_that_is_silent_or_failing_is_passed_over() {
    let faults: [fn(&Dns); 3] =
        [Dns::fall_silent, |dns| dns.fail_with(ResponseCode::ServFail), |dns| dns.fail_with(ResponseCode::Refused)];
    for fault in faults {
        let ((gateway, second), origin) = (with_second_nameserver().await, Origin::start().await);
        second.set(NAME, &["127.0.0.1"], 0);
        fault(&gateway.site.dns);
        gateway.tool(&origin.url_at(NAME)).await.call().await.outcome("ok");
    }
}

#[tokio::test]
#[ignore = "needs a mount namespace"]
async fn an_entry_in_the_hosts_file_settles_both_families() {
    let (site, origin) = (Site::new().await, Origin::start().await);
    site.write("hosts", "127.0.0.1 Shop.Example.Test # the shop\n");
    site.dns.set(NAME, &["::1"], 60);
    let mount = r#"mount --bind hosts /etc/hosts && exec "$0" "$@""#;
    let gateway = site.through(&["unshare", "--map-root-user", "--mount", "sh", "-c", mount]).start().await;
    gateway.tool(&origin.url_at(NAME)).await.call().await.outcome("ok");
    assert_eq!(gateway.site.dns.asked(), [""; 0]);
}
