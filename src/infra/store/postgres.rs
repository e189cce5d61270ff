//! What PostgreSQL, and a pooler in front of it, need of a connection.
//!
//! A pooler may give each transaction another server connection. So nothing here outlasts a transaction: every query
//! runs in one, and settings are local to it.

use sqlx::{Connection as _, PgConnection, Row, raw_sql};
use url::Url;

use super::within_timeout;

/// The server ends what a replica left behind when its connection went silent, or its locks would block everyone.
/// Waiting for a lock ends sooner than holding one idly, so that such transactions cannot pass a lock down a chain.
macro_rules! with_timeouts {
    ($begin:literal) => {
        concat!(
            $begin,
            "; SET LOCAL lock_timeout = '5s'; SET LOCAL idle_in_transaction_session_timeout = '8s'",
            "; SET LOCAL statement_timeout = '10s'"
        )
    };
}

pub const BEGIN: &str = with_timeouts!("BEGIN");
pub const BEGIN_SNAPSHOT: &str = with_timeouts!("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY");

/// The URL in terms that sqlx knows. It always trusts the system's roots, but would take libpq's
/// `sslrootcert=system` for the name of a file. As in libpq, that value asks for full verification.
pub fn parse_url(url: &str) -> sqlx::Result<Url> {
    let url = Url::parse(url).map_err(|error| sqlx::Error::Configuration(error.into()))?;
    let setting = |name: &str, variable| {
        let in_url = url.query_pairs().filter(|(key, _)| key == name).last();
        in_url.map(|(_, value)| value.to_lowercase()).or_else(|| std::env::var(variable).ok())
    };
    if setting("sslrootcert", "PGSSLROOTCERT").as_deref() != Some("system") {
        return Ok(url);
    }
    if setting("sslmode", "PGSSLMODE").is_some_and(|mode| mode != "verify-full") {
        return Err(sqlx::Error::Configuration("sslrootcert=system needs sslmode=verify-full".into()));
    }
    Ok(with(&with(&url, "sslrootcert", "/dev/null"), "sslmode", "verify-full"))
}

/// Whether connections end at the server itself. A pooler refuses or drops a start-up option that it does not know.
pub async fn is_direct(url: &Url) -> bool {
    let asking = async {
        let mut connection = PgConnection::connect(with(url, "options", "-c toolgate.direct=yes").as_str()).await?;
        let row = raw_sql("SELECT current_setting('toolgate.direct', true)").fetch_one(&mut connection).await?;
        connection.close().await?;
        row.try_get::<Option<String>, _>(0)
    };
    within_timeout(asking).await.is_ok_and(|setting| setting.as_deref() == Some("yes"))
}

/// Named prepared statements stay on the server connection, where another client's would have the same names.
pub fn behind_pooler(url: &Url) -> Url {
    with(url, "statement-cache-capacity", "0")
}

/// sqlx always sends this parameter, and PgBouncer refuses it unless it is told to ignore it.
pub fn is_refused_parameter(error: &sqlx::Error) -> bool {
    error.as_database_error().is_some_and(|error| error.message().contains("extra_float_digits"))
}

/// Of two values for one key, sqlx takes the later.
fn with(url: &Url, key: &str, value: &str) -> Url {
    let mut url = url.clone();
    url.query_pairs_mut().append_pair(key, value);
    url
}
