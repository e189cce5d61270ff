//! `toolgate check-url`. Addresses beyond loopback are only ever judged with `--offline`.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::support::{Origin, Site};

struct Range {
    net: IpNet,
    rule: &'static str,
    always: bool,
}

fn ranges() -> Vec<Range> {
    let rows = include_str!("addresses.tsv").lines().filter(|line| !line.starts_with('#'));
    rows.map(|row| {
        let columns: Vec<_> = row.split('\t').collect();
        Range { net: columns[0].parse().unwrap(), rule: columns[1], always: columns[2] == "yes" }
    })
    .collect()
}

/// The rule that the table gives an address.
fn rule_of(ranges: &[Range], address: IpAddr) -> Option<&'static str> {
    let global: IpNet = "2000::/3".parse().unwrap();
    let narrowest =
        ranges.iter().filter(|range| range.net.contains(&address)).max_by_key(|range| range.net.prefix_len());
    let unlisted = (address.is_ipv6() && !global.contains(&address)).then_some("reserved");
    narrowest.map(|range| range.rule).or(unlisted)
}

/// The first and last address of a range, and their neighbours outside it.
fn edges(net: IpNet) -> Vec<IpAddr> {
    match net {
        IpNet::V4(net) => {
            let (first, last) = (net.network().to_bits(), net.broadcast().to_bits());
            [first.saturating_sub(1), first, last, last.saturating_add(1)].map(|bits| IpAddr::V4(bits.into())).into()
        }
        IpNet::V6(net) => {
            let (first, last) = (net.network().to_bits(), net.broadcast().to_bits());
            [first.saturating_sub(1), first, last, last.saturating_add(1)].map(|bits| IpAddr::V6(bits.into())).into()
        }
    }
}

fn url_of(address: IpAddr) -> String {
    match address {
        IpAddr::V4(ip) => format!("https://{ip}/"),
        IpAddr::V6(ip) => format!("https://[{ip}]/"),
    }
}

/// Asserts the rule that refuses each URL, `None` where it passes. Returns the verdicts.
async fn assert_rules(site: &Site, cases: &[(impl AsRef<str>, Option<&str>)]) -> Vec<Value> {
    let input: String = cases.iter().map(|(url, _)| format!("{}\n", json!(url.as_ref()))).collect();
    let exit = site.run_with_input(&["check-url", "--offline", "--json"], &input).await;
    let verdicts: Vec<Value> = exit.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(verdicts.len(), cases.len(), "{exit:?}");

    for ((url, rule), verdict) in cases.iter().zip(&verdicts) {
        let code = rule.map(|rule| match rule {
            "scheme" | "syntax" | "userinfo" => "invalid_tool_url",
            _ => "private_address",
        });
        let context = format!("{}: {verdict}", url.as_ref());
        assert_eq!(verdict["allowed"], rule.is_none(), "{context}");
        assert_eq!(verdict["code"], json!(code), "{context}");
        if rule.is_some() {
            assert_eq!(verdict["rule"], json!(rule), "{context}");
        }
    }
    assert_eq!(exit.code, Some(cases.iter().any(|(_, rule)| rule.is_some()).into()));
    assert!(site.dns.asked().is_empty(), "--offline sent DNS");
    verdicts
}

#[tokio::test]
async fn every_listed_range_is_refused_up_to_its_edges_and_no_further() {
    let ranges = ranges();
    let mut cases = Vec::new();
    for address in ranges.iter().flat_map(|range| edges(range.net)) {
        let rule = rule_of(&ranges, address);
        cases.push((url_of(address), rule));
        if address.is_ipv4() {
            cases.push((format!("https://[::ffff:{address}]/"), rule));
            cases.push((format!("https://[64:ff9b::{address}]/"), rule));
        }
    }
    assert_rules(&Site::bare().await, &cases).await;
}

#[tokio::test]
async fn allow_opens_everything_but_metadata_addresses() {
    let site = Site::bare().await.set("egress.allow", vec!["0.0.0.0/0", "::/0"]);
    let ranges = ranges();
    let opened = ranges.iter().filter(|range| matches!(range.rule, "private" | "link_local" | "metadata"));
    let cases: Vec<_> = opened.map(|range| (url_of(range.net.network()), range.always.then_some(range.rule))).collect();
    assert_rules(&site, &cases).await;
}

#[tokio::test]
async fn odd_literals_are_judged_as_the_address_they_are() {
    let cases = [
        ("https://167772161/", Some("private")),
        ("https://012.0.0.1/", Some("private")),
        ("https://0xa.0.0.1/", Some("private")),
        ("https://10.1/", Some("private")),
        ("https://10.0.0.1./", Some("private")),
        ("https://１０.０.０.１/", Some("private")),
        ("https://%31%30.0.0.1/", Some("private")),
        ("https://[0:0:0:0:0:0:0:1]/", Some("loopback")),
        ("https://[::ffff:a9fe:a9fe]/", Some("metadata")),
        ("https://0/", Some("reserved")),
        ("https://localhost/", Some("loopback")),
        ("https://App.LOCALHOST./", Some("loopback")),
    ];
    let verdicts = assert_rules(&Site::bare().await, &cases).await;
    for verdict in &verdicts[..7] {
        assert_eq!(verdict["host"], "10.0.0.1");
    }
}

#[tokio::test]
async fn a_urls_form_is_checked() {
    let cases = [
        ("not a url", Some("syntax")),
        ("", Some("syntax")),
        ("https://", Some("syntax")),
        ("https://shop.example.test:99999/", Some("syntax")),
        ("http://shop.example.test/", Some("scheme")),
        ("ftp://shop.example.test/", Some("scheme")),
        ("https://user:pass@shop.example.test/", Some("userinfo")),
        ("https://shop.example.test@10.0.0.1/", Some("userinfo")),
        ("https://Shop.example.test:8443/a?b=c", None),
    ];
    let verdicts = assert_rules(&Site::bare().await, &cases).await;
    assert_eq!(verdicts[0].get("host"), Some(&Value::Null));
    assert_eq!(verdicts[8]["host"], "shop.example.test");
}

#[tokio::test]
async fn a_denial_beats_an_allowance() {
    let site = Site::bare()
        .await
        .set("egress.allow", vec!["10.0.0.1/32", "10.1.0.0/16"])
        .set("egress.deny", vec!["10.0.0.0/16"]);
    let cases = [
        ("https://10.0.0.1/", Some("deny")),
        ("https://[::ffff:10.0.0.1]/", Some("deny")),
        ("https://10.1.0.1/", None),
        ("https://10.2.0.1/", Some("private")),
    ];
    assert_rules(&site, &cases).await;
}

#[tokio::test]
async fn host_entries_match_as_their_plain_form_does() {
    let entries = vec!["Bücher.test", "UPPER.TEST", "dotted.test.", "*.Wild.test."];
    let listed = ["xn--bcher-kva.test", "BÜCHER.test.", "upper.test", "dotted.test", "Dotted.test.", "a.b.wild.test"];
    for (key, on_list, off_list) in [
        ("deny_hosts", Some("deny_hosts"), None),
        ("own_hosts", Some("own_hosts"), None),
        ("allow_hosts", None, Some("allow_hosts")),
    ] {
        let mut cases: Vec<_> = listed.map(|host| (host, on_list)).into();
        cases.extend([("notupper.test", off_list), ("upper.test.other.test", off_list)]);
        if key == "own_hosts" {
            cases.push(("api.upper.test", on_list));
        } else {
            cases.extend([("api.upper.test", off_list), ("wild.test", off_list)]);
        }
        let cases: Vec<_> = cases.iter().map(|(host, rule)| (format!("https://{host}/"), *rule)).collect();
        assert_rules(&Site::bare().await.set(&format!("egress.{key}"), entries.clone()), &cases).await;
    }
}

#[tokio::test]
async fn allow_hosts_exempts_no_address() {
    let site = Site::bare().await.set("egress.allow_hosts", vec!["localhost"]);
    assert_rules(&site, &[("https://localhost/", Some("loopback"))]).await;
}

#[tokio::test]
async fn the_platforms_own_services_stay_refused_by_address_and_port() {
    let site = Site::bare()
        .await
        .set("egress.allow", vec!["127.0.0.0/8"])
        .set("server.listen", "127.0.0.1:8080")
        .set("server.ops_listen", "127.0.0.1:9464")
        .set("store.url", "postgres://toolgate@127.0.0.3:5433/toolgate");
    let cases = [
        ("https://127.0.0.1:8080/", Some("own_service")),
        ("https://127.0.0.1:9464/", Some("own_service")),
        ("https://127.0.0.9:9464/", Some("own_service")),
        ("https://127.0.0.3:5433/", Some("own_service")),
        ("https://127.0.0.3:5434/", None),
        ("https://127.0.0.1:8081/", None),
    ];
    assert_rules(&site, &cases).await;
}

#[tokio::test]
async fn plain_output_has_a_line_per_url_from_arguments_or_input() {
    let site = Site::bare().await;
    let (good, bad) = ("https://shop.example.test/", "https://10.0.0.1/");
    assert_eq!(site.run(&["check-url", "--offline", good]).await.code, Some(0));
    for exit in [
        site.run(&["check-url", "--offline", good, bad]).await,
        site.run_with_input(&["check-url", "--offline"], &format!("{good}\n{bad}\n")).await,
    ] {
        let lines: Vec<_> = exit.stdout.lines().collect();
        assert_eq!((exit.code, lines.len()), (Some(1), 2), "{exit:?}");
        assert!(lines[1].contains("private"), "{exit:?}");
    }
}

#[tokio::test]
async fn without_offline_a_name_is_resolved_but_never_dialled() {
    let site = Site::bare().await.set("egress.allow", vec!["127.0.0.1/32"]);
    let origin = Origin::start().await;
    for (address, code) in [("127.0.0.1", 0), ("127.0.0.2", 1)] {
        site.dns.set("shop.example.test", &[address], 0);
        let exit = site.run(&["check-url", &origin.url_at("shop.example.test")]).await;
        assert_eq!(exit.code, Some(code), "{exit:?}");
    }
    assert_eq!(origin.connections(), 0);
}
