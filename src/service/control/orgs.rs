//! Organisations.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::host_lists::HostListFields;
use crate::base::bounded::Label;
use crate::base::clock;
use crate::base::json::{present, quoted};
use crate::infra::store::changes::Entity;
use crate::infra::store::{Store, accounts, purge};
use crate::model::account::{DEFAULT_ORG, HostLists, OrgRecord};
use crate::model::id;
use crate::model::refusal::{Code, Refusal};
use crate::service::access::{IsAdmin, Principal};
use crate::service::catalog::Catalog;

const MAX_ID_LEN: usize = 64;
const MAX_ADMINS: usize = 20;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOrg {
    /// Generated if absent.
    #[schema(pattern = "^[A-Za-z0-9_-]{1,64}$")]
    id: Option<String>,
    #[schema(value_type = String, min_length = 1, max_length = 200)]
    name: Label,
    /// Who is mailed about failing tools.
    #[schema(max_items = 20)]
    admin_emails: Option<Vec<String>>,
    egress: Option<HostListFields>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OrgPatch {
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = String, min_length = 1, max_length = 200)]
    name: Option<Label>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Vec<String>>, max_items = 20)]
    admin_emails: Option<Option<Vec<String>>>,
    /// A suspended organisation is refused everywhere but on the admin routes.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<bool>)]
    suspended: Option<Option<bool>>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<HostListFields>)]
    egress: Option<Option<HostListFields>>,
}

#[derive(Serialize, ToSchema)]
pub struct OrgInfo {
    id: String,
    name: String,
    admin_emails: Vec<String>,
    suspended: bool,
    egress: HostLists,
    #[schema(format = DateTime)]
    created_at: String,
}

pub fn list(catalog: &Catalog, _: &Principal<IsAdmin>) -> Vec<OrgInfo> {
    let mut orgs: Vec<_> = catalog.orgs().iter().map(|org| org.record()).collect();
    orgs.sort_by(|a, b| (b.created_at, &b.id).cmp(&(a.created_at, &a.id)));
    orgs.into_iter().map(OrgInfo::from).collect()
}

pub fn read(catalog: &Catalog, _: &Principal<IsAdmin>, id: &str) -> Result<OrgInfo, Refusal> {
    Ok(catalog.org(id).ok_or_else(unknown)?.record().into())
}

pub async fn create(catalog: &Catalog, admin: &Principal<IsAdmin>, new: NewOrg) -> Result<OrgInfo, Refusal> {
    let id = new.id.unwrap_or_else(|| id::generate("org_"));
    if !is_org_id(&id) {
        return Err(Refusal::invalid(
            "id",
            format!("must be 1 to {MAX_ID_LEN} letters, digits, hyphens and underscores"),
        ));
    }
    let admin_emails = addresses(new.admin_emails)?;
    let mut org =
        OrgRecord { id, name: new.name.into(), admin_emails, suspended: false, egress: None, created_at: clock::now() };
    let creating = catalog.write(async |write| {
        if catalog.org(&org.id).is_some() {
            return Err(Refusal::at(
                Code::Conflict,
                "id",
                format!("{} is taken by another organisation", quoted(&org.id)),
            ));
        }
        accounts::insert_org(&mut write.db, &org).await?;
        new.egress.unwrap_or_default().save(write, &mut org).await?;
        write.touch(Entity::Org, &org.id, &org.id).await
    });
    creating.await?;
    admin.audit("org.create", &org.id);
    Ok(org.into())
}

pub async fn patch(
    catalog: &Catalog,
    admin: &Principal<IsAdmin>,
    id: &str,
    patch: OrgPatch,
) -> Result<OrgInfo, Refusal> {
    let admin_emails = patch.admin_emails.map(addresses).transpose()?;
    let emails_changed = admin_emails.is_some();
    let patching = catalog.write(async |write| {
        let org = catalog.org(id).ok_or_else(unknown)?.record();
        let mut org = OrgRecord {
            name: patch.name.map_or(org.name, Into::into),
            admin_emails: admin_emails.unwrap_or(org.admin_emails),
            suspended: patch.suspended.map_or(org.suspended, Option::unwrap_or_default),
            ..org
        };
        accounts::update_org(&mut write.db, &org, emails_changed).await?;
        if let Some(egress) = patch.egress {
            egress.unwrap_or_default().save(write, &mut org).await?;
        }
        write.touch(Entity::Org, id, id).await.map(|()| org)
    });
    let org = patching.await?;
    admin.audit("org.update", id);
    Ok(org.into())
}

/// Suspends the organisation, empties it in small writes, and then deletes it. If that is cut short, it can be repeated.
pub async fn delete(catalog: &Catalog, store: &Store, admin: &Principal<IsAdmin>, id: &str) -> Result<(), Refusal> {
    if id == DEFAULT_ORG {
        return Err(Refusal::new(Code::Conflict, "The organisation default always exists."));
    }
    let suspending = catalog.write(async |write| {
        let org = catalog.org(id).ok_or_else(unknown)?;
        accounts::update_org(&mut write.db, &OrgRecord { suspended: true, ..org.record() }, false).await?;
        write.touch(Entity::Org, id, id).await.map(|()| org)
    });
    let org = suspending.await?;
    purge::org_rows(&store.of(&org.tenant), id).await?;
    let deleting = catalog.write(async |write| {
        if org.is_deleted() {
            return Err(unknown());
        }
        accounts::delete_org(&mut write.db, id).await?;
        write.touch(Entity::Org, id, id).await
    });
    deleting.await?;
    admin.audit("org.delete", id);
    Ok(())
}

fn is_org_id(id: &str) -> bool {
    (1..=MAX_ID_LEN).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn addresses(given: Option<Vec<String>>) -> Result<Vec<String>, Refusal> {
    let given = given.unwrap_or_default();
    if given.len() > MAX_ADMINS {
        return Err(Refusal::invalid(
            "admin_emails",
            format!("must hold at most {MAX_ADMINS} addresses, not {}", given.len()),
        ));
    }
    let address = |(index, text): (usize, &String)| match text.trim().parse::<lettre::Address>() {
        Ok(address) => Ok(address.to_string()),
        Err(_) => Err(Refusal::invalid(
            &format!("admin_emails[{index}]"),
            format!("must be a mail address, not {}", quoted(text)),
        )),
    };
    given.iter().enumerate().map(address).collect()
}

fn unknown() -> Refusal {
    Refusal::not_found("organisation")
}

impl From<OrgRecord> for OrgInfo {
    fn from(OrgRecord { id, name, admin_emails, suspended, egress, created_at }: OrgRecord) -> Self {
        let egress = egress.as_deref().cloned().unwrap_or_default();
        Self { id, name, admin_emails, suspended, egress, created_at: clock::rfc3339(created_at) }
    }
}
