//! The part of the `request` target that has an integration. No tool, argument or patch carries its credential outside its
//! `base_url`, or one person's token into another's call.

use percent_encoding::percent_decode_str;

use super::KEYRING;
use crate::base::json::{self, Document, Node};
use crate::dispatch::credentials::Credential;
use crate::dispatch::webhook::BaseUrl;
use crate::infra::egress::{Outbound, ToolUrl};
use crate::model::call::Invocation;
use crate::model::grant::{GrantPicker, NewTokens, StoredGrant, Tokens};
use crate::model::id::RuntimeId;
use crate::model::integration::IntegrationRecord;
use crate::model::tool::Webhook;
use crate::model::tool::auth::{Auth, KeyPlace};
use crate::service::control::{IntegrationFields, check_joined};

/// `writes` are the bodies of a create and of a patch. The patch may be refused.
pub fn check(tool: &Webhook, call: &Invocation, writes: [&str; 2], end_users: &str) -> Option<()> {
    let apply =
        |body: &str, before| json::decode::<IntegrationFields>(body.as_bytes()).ok()?.apply(before, &KEYRING).ok();
    let (blank, [create, patch]) = (IntegrationRecord::new("tenant"), writes);
    let created = apply(create, &blank)?;
    let patched = apply(patch, &created);
    if let Some(patched) = &patched {
        check_patch(&created, patched, patch);
    }
    let integration = patched.as_ref().unwrap_or(&created);
    check_grants(integration, call, end_users);
    check_request(integration, tool, call)
}

fn check_patch(before: &IntegrationRecord, after: &IntegrationRecord, patch: &str) {
    let origin = |url: &str| ToolUrl::parse(url).expect("it was saved").origin;
    let token_origin = |of: &IntegrationRecord| of.definition.auth.as_ref().and_then(Auth::token_url).map(origin);
    let base_moved = origin(&before.definition.base_url) != origin(&after.definition.base_url);
    let token_url_moved = token_origin(after).is_some() && token_origin(after) != token_origin(before);
    if (base_moved || token_url_moved) && before.definition.uses_grants() {
        assert_ne!(before.grant_set, after.grant_set, "the grants followed a move");
    }
    let auth = after.auth_secrets(&KEYRING).expect("it was sealed here").unwrap_or_default();
    let auth_secrets = auth.client_secret.into_iter().chain([auth.main]).filter(|_| base_moved || token_url_moved);
    let headers = after.headers(&KEYRING).expect("it was sealed here").into_values().filter(|_| base_moved);
    let patch = Document::parse(patch.as_bytes()).expect("it was applied");
    for secret in auth_secrets.chain(headers) {
        assert!(secret.is_empty() || holds(patch.root(), &secret), "a secret followed a move");
    }
}

fn holds(value: Node, text: &str) -> bool {
    value.as_str().is_some_and(|own| own.contains(text)) || value.items().any(|item| holds(item, text))
}

fn check_grants(integration: &IntegrationRecord, call: &Invocation, end_users: &str) {
    let id = |text: &str| RuntimeId::parse("end_user_id", text.into()).ok();
    let Some((caller, other)) = end_users.split_once(' ').and_then(|(caller, other)| id(caller).zip(id(other))) else {
        return;
    };
    let picker = GrantPicker::of(integration);
    let owners = [&*caller, &*other].into_iter().chain(picker.shared_grant.as_deref());
    let stored = |owner: &str| {
        let tokens = Tokens { access_token: owner.to_owned(), refresh_token: None };
        let new = NewTokens { tokens, scope: None, issued_at: 0, lifetime: None };
        StoredGrant::new(&integration.grant_set, owner, &new, &KEYRING).expect("there is a key")
    };
    let rows: Vec<_> = owners.map(stored).collect();
    let picked =
        picker.pick(&Invocation { end_user_id: Some(caller.clone()), ..call.clone() }).expect("it names someone");
    assert!(rows.iter().any(|row| row.id == picked));
    // A sealed value opens only in its own row, so any that opens under the picked id could be sent.
    for row in rows {
        if let Ok(Some(tokens)) = (StoredGrant { id: picked.clone(), ..row }).tokens(&KEYRING) {
            assert_eq!(tokens.access_token, picker.shared_grant.as_deref().unwrap_or(&caller), "it is another's token");
        }
    }
    assert_eq!(picker.pick(call).is_some(), picker.shared_grant.is_some(), "an argument or variable named someone");
}

fn check_request(integration: &IntegrationRecord, tool: &Webhook, call: &Invocation) -> Option<()> {
    let definition = &integration.definition;
    check_joined(&super::definition_of(tool), definition).ok()?;
    let secrets = integration.auth_secrets(&KEYRING).ok()?.unwrap_or_default();
    let opened = definition.auth.as_ref().map(|auth| Credential::open(auth, &secrets).expect("it was saved").0);
    let (base, saved) =
        (BaseUrl::parse(&definition.base_url).expect("it was saved"), integration.headers(&KEYRING).ok()?);
    let endpoint = super::endpoint(tool, Some(&base), &saved, &opened.unwrap_or(Credential::None))?;
    let request = endpoint.address("tenant", super::build(&endpoint, call).ok()?);

    let base_url = ToolUrl::parse(&definition.base_url).expect("it was saved");
    assert_eq!(*request.origin, base_url.origin, "the request left the origin");
    check_stays_below(&request, base_url.target.path().trim_end_matches('/'));
    for (name, value) in saved.iter().filter(|(name, _)| !name.eq_ignore_ascii_case("content-type")) {
        assert_eq!(request.headers[name].as_bytes(), value.trim().as_bytes(), "a saved header was replaced");
    }
    match definition.auth.as_ref().and_then(Auth::key) {
        Some((name, KeyPlace::Query)) => {
            let mut sent = super::pairs(request.target.query().unwrap_or_default().as_bytes());
            sent.retain(|(other, _)| other.eq_ignore_ascii_case(name));
            assert_eq!(sent, [(name.clone(), secrets.main)], "an argument took the key's name");
        }
        _ => {
            let is_mapped =
                |name| tool.request.iter().flat_map(|map| map.headers.keys()).any(|mapped| name == mapped.trim());
            assert!(!definition.auth.as_ref().and_then(Auth::header).is_some_and(is_mapped));
        }
    }
    Some(())
}

/// As servers read it that decode a path up to twice, and may take a backslash for a slash.
fn check_stays_below(request: &Outbound, base_path: &str) {
    let rest = request.target.path().strip_prefix(base_path).expect("the path left its base");
    assert!(rest.is_empty() || rest.starts_with('/'), "the path extended its base's last segment");
    let mut rest = rest.to_owned();
    for _ in 0..3 {
        for separators in [&['/'][..], &['/', '\\']] {
            let mut depth = 0;
            for segment in rest.split(separators).map(|segment| segment.split(';').next().unwrap_or(segment)) {
                depth += if segment == ".." { -1 } else { i32::from(!matches!(segment, "" | ".")) };
                assert!(depth >= 0 || base_path.is_empty(), "the path climbed out of its base");
            }
        }
        rest = percent_decode_str(&rest).decode_utf8_lossy().into_owned();
    }
}
