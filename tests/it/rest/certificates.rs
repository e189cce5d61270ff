//! Client certificates.

use serde_json::json;

use super::{mtls, patch};
use crate::support::{Ca, Gateway, Origin, Protocol};

fn der((certificate, _): &(String, String)) -> Option<Vec<u8>> {
    Some(pem::parse(certificate).unwrap().into_contents())
}

#[tokio::test]
async fn identities_share_neither_connections_nor_sessions() {
    let (first, second) = (Ca::trusted().issue_client(), Ca::trusted().issue_client());
    for builder in [Origin::on(Protocol::Http1), Origin::on(Protocol::Http2), Origin::on(Protocol::Http1).tls12_only()]
    {
        // A new gateway, which holds no session of an earlier origin under the same name.
        let (gateway, origin) = (Gateway::start().await, builder.asking_for_certificates().start().await);
        let tools = [
            (gateway.tool_with(&origin.url(), json!({"auth": mtls(&first)})).await, der(&first)),
            (gateway.tool(&origin.url()).await, None),
            (gateway.tool_with(&origin.url(), json!({"auth": mtls(&second)})).await, der(&second)),
        ];
        for (connections, resumed) in [(3, false), (6, true)] {
            for (tool, certificate) in tools.iter().chain(&tools) {
                tool.call().await.outcome("ok");
                let seen = origin.last_request();
                assert_eq!((&seen.client_certificate, seen.resumed), (certificate, resumed));
            }
            assert_eq!(origin.connections(), connections);
            origin.close_connections().await;
            gateway.settle().await;
        }
    }
}

#[tokio::test]
async fn a_replaced_or_removed_certificate_is_not_used_again() {
    let gateway = Gateway::start().await;
    let (old, new) = (Ca::trusted().issue_client(), Ca::trusted().issue_client());
    for protocol in Protocol::TLS {
        let origin = Origin::on(protocol).asking_for_certificates().start().await;
        let tool = gateway.tool(&origin.url()).await;
        for (auth, certificate) in [(mtls(&old), der(&old)), (mtls(&new), der(&new)), (json!(null), None)] {
            patch(&gateway, &tool, json!({"auth": auth})).await.expect(200);
            tool.call().await.outcome("ok");
            assert_eq!(origin.last_request().client_certificate, certificate);
        }
    }
}

#[tokio::test]
async fn a_certificate_that_the_endpoint_refuses_is_a_tls_error() {
    let gateway = Gateway::start().await;
    let auth = mtls(&Ca::new("Unknown CA").issue_client());
    for builder in [Origin::on(Protocol::Http1).tls12_only(), Origin::on(Protocol::Http1), Origin::on(Protocol::Http2)]
    {
        let origin = builder.asking_for_certificates().start().await;
        gateway.tool_with(&origin.url(), json!({"auth": auth})).await.call().await.outcome("tls_error");
        assert!(origin.requests().is_empty());
    }
}
