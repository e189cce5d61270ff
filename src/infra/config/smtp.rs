//! The mail server, as `mail.smtp_url` describes it.

use std::error::Error;

use lettre::message::Mailbox;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::{Address, AsyncSmtpTransport, Tokio1Executor};
use url::{Host, Url};

use super::{Config, extra_roots};

pub fn smtp_transport(config: &Config) -> Result<AsyncSmtpTransport<Tokio1Executor>, Box<dyn Error + Send + Sync>> {
    let mut url = Url::parse(&config.mail.smtp_url)?;
    let asked = url.query_pairs().find(|(name, _)| name == "tls").map(|(_, value)| value.into_owned());
    let tls: Option<fn(TlsParameters) -> Tls> = match (url.scheme(), asked.as_deref()) {
        ("smtps", _) => Some(Tls::Wrapper),
        (_, Some("required")) => Some(Tls::Required),
        (_, Some("opportunistic")) => Some(Tls::Opportunistic),
        (_, None) if url.password().is_some() => Some(Tls::Opportunistic),
        // With no password to protect, STARTTLS is not tried, because a local relay seldom has a trusted certificate.
        _ => None,
    };
    if asked.as_deref() == Some("never") {
        url.set_query(None);
    }
    let mut builder = AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str())?;
    if let Some(tls) = tls {
        let mut parameters = TlsParameters::builder(url.host_str().unwrap_or_default().to_owned());
        for root in extra_roots(&config.egress).map_err(|(_, problem)| problem)? {
            parameters = parameters.add_root_certificate(Certificate::from_der(root.to_vec())?);
        }
        builder = builder.tls(tls(parameters.build()?));
    }
    // The URL's path names us to the server. Without one lettre says `[127.0.0.1]`, which many servers refuse.
    if let ("" | "/", Some(sender)) = (url.path(), mailbox(&config.mail.from)) {
        builder = builder.hello_name(ClientId::Domain(sender.email.domain().to_owned()));
    }
    Ok(builder.build())
}

/// With its domain in ASCII, since few servers take any other.
pub fn mailbox(text: &str) -> Option<Mailbox> {
    let Mailbox { name, email } = text.parse().ok()?;
    let in_ascii = Host::parse(email.domain()).ok().and_then(|host| Address::new(email.user(), host.to_string()).ok());
    Some(Mailbox::new(name, in_ascii.unwrap_or(email)))
}
