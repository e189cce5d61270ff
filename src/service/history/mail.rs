//! The mail that tells an organisation's admins of a failing tool.

use std::sync::Arc;
use std::time::Duration;

use lettre::message::Mailbox;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp;
use lettre::{AsyncTransport, Message};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::base::clock::rfc3339;
use crate::infra::config::{Config, mailbox, smtp_transport};
use crate::infra::telemetry::metrics::METRICS;
use crate::model::id;
use crate::model::tool::ToolRecord;
use crate::service::catalog::Catalog;

/// For one recipient.
const TIMEOUT: Duration = Duration::from_secs(30);

static CONNECTIONS: Semaphore = Semaphore::const_new(4);

pub struct Mailer {
    pub catalog: Arc<Catalog>,
    pub config: Arc<Config>,
}

type MailError = Box<dyn std::error::Error + Send + Sync>;

impl Mailer {
    /// Nobody if mail is off, or the tool is gone: its organisation's id may have another owner by now.
    pub fn recipients(&self, tool: &ToolRecord) -> Vec<Mailbox> {
        let org = self.catalog.org(&tool.org_id);
        let org = org.filter(|org| !self.config.mail.smtp_url.is_empty() && org.tool(&tool.id).is_some());
        org.iter().flat_map(|org| org.record().admin_emails).filter_map(|address| mailbox(&address)).collect()
    }

    /// Each admin gets a mail of their own, so that a refused address stops no other. Says whether the server took any.
    pub async fn send(&self, tool: &ToolRecord) -> bool {
        let (_connection, mut any_sent) = (CONNECTIONS.acquire().await, false);
        for admin in self.recipients(tool) {
            let sent = timeout(TIMEOUT, self.deliver(tool, admin)).await.unwrap_or_else(|late| Err(late.into()));
            METRICS.mails.with_label_values(&[if sent.is_ok() { "sent" } else { "failed" }]).inc();
            any_sent |= sent.is_ok();
            let Err(error) = sent else { continue };
            tracing::warn!(%error, tool = tool.id, "cannot mail the admins about a failing tool");
            // A server that did not answer would not answer for the next admin either.
            if !error.downcast_ref().is_some_and(|error: &smtp::Error| error.status().is_some() || error.is_client()) {
                break;
            }
        }
        any_sent
    }

    async fn deliver(&self, tool: &ToolRecord, admin: Mailbox) -> Result<(), MailError> {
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
            self.config.failures.mail_every_hours.0,
        );
        let sender = mailbox(&self.config.mail.from).expect("it was checked at the start");
        let message = Message::builder()
            .message_id(Some(format!("<{}@{}>", id::generate(""), sender.email.domain())))
            .from(sender)
            .to(admin)
            .subject(format!("The tool {name} is failing"))
            // By RFC 3834, this keeps out-of-office replies away.
            .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into()))
            .header(ContentType::TEXT_PLAIN);
        smtp_transport(&self.config)?.send(message.body(body)?).await?;
        Ok(())
    }
}
