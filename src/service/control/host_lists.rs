//! An organisation's `egress`, as a create or a patch gives it.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::tools::needs_newer_release;
use crate::base::json::present;
use crate::infra::store::{accounts, first_release};
use crate::model::account::{HostLists, OrgRecord};
use crate::model::host::HostPattern;
use crate::model::refusal::Refusal;
use crate::service::catalog::CatalogWrite;

/// Of each list.
const MAX_HOSTS: usize = 1000;

/// It is replaced as a whole, except that `report_only` given alone keeps the lists.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HostListFields {
    /// Such as `example.com`, or `*.example.com` for its subdomains. If there are any, no other host is reached.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Vec<String>>, max_items = 1000)]
    allow_hosts: Option<Option<Vec<HostPattern>>>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Vec<String>>, max_items = 1000)]
    deny_hosts: Option<Option<Vec<HostPattern>>>,
    /// What the two lists would refuse is audited and counted, but sent.
    report_only: Option<bool>,
}

impl HostListFields {
    /// The organisation's row has to exist.
    pub(super) async fn save(self, write: &mut CatalogWrite, org: &mut OrgRecord) -> Result<(), Refusal> {
        let lists = self.laid_over(org.egress.as_deref())?;
        org.egress = (lists != HostLists::default()).then(|| Arc::new(lists));
        // That release does not read the lists, and would send what they refuse.
        if org.egress.is_some() && first_release::is_connected(&mut write.db).await? {
            return Err(needs_newer_release("egress"));
        }
        Ok(accounts::save_host_lists(&mut write.db, &org.id, org.egress.as_deref()).await?)
    }

    fn laid_over(self, before: Option<&HostLists>) -> Result<HostLists, Refusal> {
        let list = |field, given: Option<Option<Vec<_>>>| match given.flatten().unwrap_or_default() {
            hosts if hosts.len() <= MAX_HOSTS => Ok(hosts),
            hosts => Err(Refusal::invalid(field, format!("must hold at most {MAX_HOSTS} hosts, not {}", hosts.len()))),
        };
        match (self, before) {
            (Self { allow_hosts: None, deny_hosts: None, report_only: Some(report_only) }, Some(before)) => {
                let problem = "cannot be read by this replica, so its lists must be given again";
                let kept = (!before.is_unreadable).then(|| HostLists { report_only, ..before.clone() });
                kept.ok_or_else(|| Refusal::invalid("egress", problem))
            }
            (Self { allow_hosts, deny_hosts, report_only }, _) => Ok(HostLists {
                allow_hosts: list("egress.allow_hosts", allow_hosts)?,
                deny_hosts: list("egress.deny_hosts", deny_hosts)?,
                report_only: report_only.unwrap_or_default(),
                is_unreadable: false,
            }),
        }
    }
}
