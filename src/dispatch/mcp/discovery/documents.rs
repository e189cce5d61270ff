//! Fetches the small JSON documents of OAuth's discovery.

use std::fmt::Display;

use http::Method;
use serde::de::DeserializeOwned;

use crate::base::json;
use crate::dispatch::answer::status_in_words;
use crate::dispatch::http::{Exchange, common_headers};
use crate::infra::egress::{Outbound, ToolUrl};
use crate::model::failure::Failure;
use crate::model::outcome::Outcome;
use crate::model::report::Report;

/// The document at the first of these URLs that has one.
pub async fn first_of<T: DeserializeOwned>(
    mut urls: Vec<String>,
    exchange: &mut Exchange<'_>,
) -> Result<Option<T>, Report> {
    urls.dedup();
    for url in urls {
        let url = usable_url("metadata URL", &url)?;
        let answer = exchange.fetch(&mut Outbound::new(exchange.org_id(), Method::GET, &url, common_headers())).await?;
        match (answer.status.as_u16(), json::decode(answer.text.as_bytes())) {
            (200, Ok(document)) => return Ok(Some(document)),
            (408 | 429 | 500.., _) => {
                return Err(failed(format_args!(
                    "A request for OAuth metadata got {}",
                    status_in_words(answer.status)
                )));
            }
            (200, Err(json::DecodeError::Field(fault))) => {
                return Err(failed(format_args!(
                    "The OAuth metadata cannot be used: {} {}",
                    fault.path, fault.problem
                )));
            }
            // Many sites answer an unknown path with a page, or with a redirect to one.
            _ => {}
        }
    }
    Ok(None)
}

pub fn usable_url(field: &str, url: &str) -> Result<ToolUrl, Report> {
    ToolUrl::parse(url).map_err(|error| failed(format_args!("The {field} that discovery found {error}")))
}

pub fn failed(clause: impl Display) -> Report {
    Failure::not_sent(Outcome::BadResponse, clause).into()
}
