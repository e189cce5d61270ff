//! The mail that tells an organisation's admins of a failing tool.

use std::sync::Arc;
use std::time::Duration;

use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::{AsyncTransport, Message};
use tokio::sync::Semaphore;

use crate::base::clock::rfc3339;
use crate::infra::config;
use crate::infra::telemetry::metrics::METRICS;
use crate::model::tool::ToolRecord;
use crate::service::catalog::Catalog;

const TIMEOUT: Duration = Duration::from_secs(30);

static CONNECTIONS: Semaphore = Semaphore::const_new(4);

pub struct Mailer {
    pub catalog: Arc<Catalog>,
    pub settings: config::Mail,
    /// How long a tool causes no other mail after one.
    pub quiet_hours: config::Hours,
}

impl Mailer {
    /// Nobody if mail is off, or the tool is gone: its organisation's id may have another owner by now.
    pub fn recipients(&self, tool: &ToolRecord) -> Vec<Mailbox> {
        let org = self.catalog.org(&tool.org_id);
        let org = org.filter(|org| !self.settings.smtp_url.is_empty() && org.tool(&tool.id).is_some());
        org.iter().flat_map(|org| org.record().admin_emails).filter_map(|address| address.parse().ok()).collect()
    }

    /// Whether the mail server took it.
    pub async fn send(&self, tool: &ToolRecord) -> bool {
        let _connection = CONNECTIONS.acquire().await;
        let sent = tokio::time::timeout(TIMEOUT, self.deliver(tool)).await.unwrap_or_else(|late| Err(late.into()));
        if let Err(error) = &sent {
            tracing::warn!(%error, tool = tool.id, "cannot mail the admins about a failing tool");
        }
        METRICS.mails.with_label_values(&[if sent.is_ok() { "sent" } else { "failed" }]).inc();
        sent.is_ok()
    }

    async fn deliver(&self, tool: &ToolRecord) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let (name, failures) = (&tool.definition.name, &tool.failures);
        let body = format!(
            "The tool {name} ({}) of the organisation {} has failed {} times since {}.\n\n\
             The last time, the model was told:\n{}\n\n\
             Its recent calls: GET /v1/tools/{}/calls\n\
             There will be no other mail about this tool for {} hours.\n",
            tool.id,
            tool.org_id,
            failures.in_window,
            rfc3339(failures.window_started_at),
            failures.last_error.as_deref().unwrap_or_default(),
            tool.id,
            self.quiet_hours.0,
        );
        let message =
            Message::builder().from(self.settings.from.parse()?).subject(format!("The tool {name} is failing"));
        let message = self.recipients(tool).into_iter().fold(message, |message, admin| message.to(admin));
        self.settings.transport()?.send(message.header(ContentType::TEXT_PLAIN).body(body)?).await?;
        Ok(())
    }
}
