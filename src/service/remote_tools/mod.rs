//! Lists a remote MCP server's tools beside what was approved of them, and approves them.
//!
//! Only these two operations ask a server for its tools. Models read the approved copies in the catalog.

mod approval;
mod comparison;
mod offer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};
use utoipa::ToSchema;

use self::approval::Approved;
pub use self::comparison::RemoteToolInfo;
pub use self::offer::Offer;
use super::access::{CanRead, CanWrite, Principal};
use super::admission::Limiter;
use super::catalog::{Catalog, Org};
use super::control::library::Libraries;
use super::control::{ToolInfo, integrations, remote_failure};
use crate::base::budget::Share;
use crate::base::clock::Millis;
use crate::base::json::{self, quoted};
use crate::dispatch::mcp::list_tools;
use crate::dispatch::prepared::Service;
use crate::infra::egress::Client;
use crate::infra::limits::no_memory;
use crate::model::call::Invocation;
use crate::model::id::RuntimeId;
use crate::model::integration::IntegrationRecord;
use crate::model::refusal::{Code, Refusal};
use crate::model::tool::ToolRecord;

/// For all of a server's pages, and again for checking their schemas.
const TIMEOUT: Duration = Duration::from_secs(15);
/// An approval starts again if another write changed the library meanwhile.
const MAX_TRIES: usize = 10;

pub struct RemoteTools {
    pub catalog: Arc<Catalog>,
    pub libraries: Arc<Libraries>,
    pub limiter: Arc<Limiter>,
    pub client: Arc<Client>,
    pub failure_window: Millis,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    #[schema(inline)]
    tools: Vec<ReadTool>,
    /// Whose grant the server is asked with, if it needs one.
    pub end_user_id: Option<String>,
}

/// As the list gave it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ReadTool {
    name: String,
    digest: String,
}

/// What a server has just said.
struct Offers {
    integration: IntegrationRecord,
    by_name: BTreeMap<String, Arc<Offer>>,
    memory: Share,
}

impl RemoteTools {
    /// In the order of their names, with the cursor of the next page. Without `page`, there is one.
    pub async fn list(
        &self,
        caller: &Principal<CanRead>,
        integration: &str,
        end_user_id: Option<String>,
        page: Option<(Option<String>, u32)>,
    ) -> Result<(Vec<RemoteToolInfo>, Option<String>), Refusal> {
        let (cursor, limit) = page.map_or((None, usize::MAX), |(cursor, limit)| (cursor, limit as usize));
        let parse = |cursor| hex::decode(cursor).ok().and_then(|name| String::from_utf8(name).ok());
        let after =
            cursor.map(|cursor| parse(cursor).ok_or_else(Refusal::invalid_cursor)).transpose()?.unwrap_or_default();
        let mut offers = self.ask_server(caller, integration, end_user_id).await?;
        let mut rows: BTreeMap<_, Vec<Arc<ToolRecord>>> =
            offers.by_name.keys().map(|name| (name.clone(), Vec::new())).collect();
        let mut tools = caller.org.tools_of(&offers.integration.id);
        tools.sort_by(|a, b| a.record.definition.name.cmp(&b.record.definition.name));
        for tool in tools {
            let Some(remote) = tool.record.definition.remote() else { continue };
            rows.entry(remote.remote_name.clone()).or_default().push(Arc::clone(&tool.record));
        }
        rows.retain(|name, _| *name > after);

        let (has_more, deadline, mut listed) = (rows.len() > limit, Instant::now() + TIMEOUT, Vec::new());
        for (name, tools) in rows.into_iter().take(limit) {
            let offer = offers.by_name.get(&name).cloned();
            let comparing = move || match offer {
                Some(offer) => RemoteToolInfo::offered(&offer, offer.fitted(), &tools),
                None => RemoteToolInfo::gone(name, &tools[0].definition),
            };
            let info = by(deadline, &caller.org, comparing).await?;
            offers.memory.grow(json::encoded_len(&info)).map_err(no_memory)?;
            listed.push(info);
        }
        let next_cursor = listed.last().filter(|_| has_more).map(|last| hex::encode(&last.name));
        Ok((listed, next_cursor))
    }

    /// The server is asked again, so that what is saved is what the caller read, and what the server still says.
    pub async fn approve(
        &self,
        caller: &Principal<CanWrite>,
        integration: &str,
        Approval { tools, end_user_id }: Approval,
    ) -> Result<Vec<ToolInfo>, Refusal> {
        let (org, offers) = (&caller.org, self.ask_server(caller, integration, end_user_id).await?);
        let (deadline, mut approved) = (Instant::now() + TIMEOUT, IndexMap::new());
        for (index, ReadTool { name, digest }) in tools.into_iter().enumerate() {
            let conflict = |field, problem| Refusal::at(Code::Conflict, &format!("tools[{index}].{field}"), problem);
            let offer = offers.by_name.get(&name).or_else(|| offers.by_name.get(name.trim())).cloned();
            let offer = offer
                .ok_or_else(|| conflict("name", format!("is {}, which the server does not have", quoted(&name))))?;
            if !digest.trim().eq_ignore_ascii_case(&offer.digest) {
                return Err(conflict(
                    "digest",
                    format!("is not that of {} as it is now; read the list again", quoted(&name)),
                ));
            }
            if !approved.contains_key(&offer.name) {
                let (name, unfit) = (offer.name.clone(), format!("is {}, which cannot be approved", quoted(&name)));
                let checked = by(deadline, org, move || Approved::of(&offer)).await?;
                let refuse = |reason: String| {
                    Refusal::invalid(
                        &format!("tools[{index}].name"),
                        format!("{unfit}. {}", reason.trim_end_matches('.')),
                    )
                };
                approved.insert(name, checked.map_err(refuse)?);
            }
        }
        let names = self.save(caller, approved.into_values().collect(), offers.integration).await?;
        let saved = names.iter().filter_map(|name| org.tool_named(name));
        Ok(saved.filter_map(|tool| Some(ToolInfo::new(org, tool.record()?, self.failure_window))).collect())
    }

    async fn ask_server<P>(
        &self,
        caller: &Principal<P>,
        id: &str,
        end_user_id: Option<String>,
    ) -> Result<Offers, Refusal> {
        let org = &caller.org;
        let asker = Invocation::on_behalf_of(RuntimeId::optional("end_user_id", end_user_id)?, "tools/list");
        let entry = self.catalog.integration(org, id).await?.ok_or_else(integrations::unknown)?;
        let prepared = self.catalog.compiler.prepare_integration(org, &entry).await?;
        let Service::Mcp(server) = &prepared.service else {
            return Err(Refusal::new(Code::Validation, "Only an integration whose protocol is mcp has remote tools."));
        };
        if let Some(tokens) = prepared.credential.user_tokens() {
            caller.check_may_use_grants()?;
            let nobody =
                || Refusal::invalid("end_user_id", "is required, because the server is asked with a person's grant");
            tokens.picker.pick(&asker).ok_or_else(nobody)?;
        }
        let admission = self.limiter.admit(org, 0, Instant::now())?;
        let listing = list_tools(server, &self.client, &org.tenant, &asker, admission.at + TIMEOUT);
        let (definitions, memory) = listing.await.map_err(remote_failure::refusal)?;
        let by_name = org.lane.heavy(move || by_name(definitions)).await;
        Ok(Offers { integration: entry.record()?.clone(), by_name, memory })
    }

    /// Gives the names of the tools.
    async fn save(
        &self,
        caller: &Principal<CanWrite>,
        approved: Arc<[Approved]>,
        asked: IntegrationRecord,
    ) -> Result<Vec<String>, Refusal> {
        let (org, asked) = (&caller.org, Arc::new(asked));
        let _patching = org.patching.lock().await;
        for _ in 0..MAX_TRIES {
            self.catalog.catch_up(org).await?;
            let (owner, approved, asked) = (Arc::clone(org), Arc::clone(&approved), Arc::clone(&asked));
            let writing = org.lane.heavy(move || {
                let library = owner.snapshot();
                let now = library.integration_with_id(&asked.id)?.record().ok()?;
                let is_same_server = now.definition.base_url == asked.definition.base_url;
                is_same_server.then(|| (approval::library_file(&approved, now, &library), library.stamp))
            });
            let Some(((file, names), stamp)) = writing.await else { break };
            if self.libraries.apply_unless_changed(caller, file, stamp).await?.is_some() {
                return Ok(names);
            }
        }
        Err(Refusal::new(Code::Conflict, "The integration or its tools were changed meanwhile; try again."))
    }
}

fn by_name(definitions: Vec<String>) -> BTreeMap<String, Arc<Offer>> {
    let mut offers = BTreeMap::<String, Offer>::new();
    for offer in definitions.into_iter().filter_map(Offer::of).filter(|offer| !offer.name.is_empty()) {
        match offers.get_mut(&offer.name) {
            Some(first) if first.digest != offer.digest => {
                first.fault = Some("The server has several tools of this name.")
            }
            Some(_) => {}
            None => drop(offers.insert(offer.name.clone(), offer)),
        }
    }
    offers.into_iter().map(|(name, offer)| (name, Arc::new(offer))).collect()
}

/// Runs the check of one schema, so that other tenants have their turns in between.
async fn by<T: Send + 'static>(
    deadline: Instant,
    org: &Org,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    let too_slow = || {
        Refusal::new(Code::RemoteServerFailed, "The server's schemas take too long to check; ask for fewer at a time.")
    };
    timeout_at(deadline, org.schema_lane.heavy(work)).await.map_err(|_| too_slow())
}
