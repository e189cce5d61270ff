//! Finds replicas of the first release, which must not meet a tool that uses anything newer.

use sqlx::{Result, query_scalar};

use super::Connection;

/// That release announces itself nowhere. But each of its replicas keeps a connection whose only statement is this
/// `LISTEN`, and polls with this `SELECT`. No later release may send either in these very words.
///
/// PostgreSQL shows a connection's last statement to the same role, and to members of `pg_read_all_stats`.
const SESSIONS: &str = r#"SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database()
    AND (query LIKE 'LISTEN "replica%"' OR query = 'SELECT value FROM revision')"#;

/// Always false on SQLite, which one process has to itself.
pub async fn is_connected(db: &mut Connection) -> Result<bool> {
    Ok(db.backend_name() == "PostgreSQL" && query_scalar::<_, i64>(SESSIONS).fetch_one(db).await? > 0)
}
