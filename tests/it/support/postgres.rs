//! A throwaway PostgreSQL database.

use sqlx::{AssertSqlSafe, Connection, PgConnection};

pub struct Database {
    server: String,
    name: String,
}

impl Database {
    /// `None` when the suite runs on SQLite.
    pub async fn from_env() -> Option<Database> {
        let server = std::env::var("TOOLGATE_TEST_POSTGRES_URL").ok().filter(|url| !url.is_empty())?;
        let name = format!("toolgate_test_{:016x}", rand::random::<u64>());
        execute(&server, format!("CREATE DATABASE {name}"))
            .await
            .expect("TOOLGATE_TEST_POSTGRES_URL must allow creating databases");
        Some(Database { server, name })
    }

    pub fn url(&self) -> String {
        let mut url = url::Url::parse(&self.server).unwrap();
        url.set_path(&self.name);
        url.into()
    }

    /// Every row of every table as text, in which PostgreSQL writes binary columns as hex.
    pub async fn dump(&self) -> String {
        let mut connection = PgConnection::connect(&self.url()).await.unwrap();
        let tables: Vec<String> =
            sqlx::query_scalar("SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = 'public'")
                .fetch_all(&mut connection)
                .await
                .unwrap();
        let mut dump = String::new();
        for table in tables {
            let select = AssertSqlSafe(format!("SELECT whole::text FROM {table} whole"));
            let rows: Vec<String> = sqlx::query_scalar(select).fetch_all(&mut connection).await.unwrap();
            dump.extend(rows);
        }
        dump
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let server = self.server.clone();
        let statement = format!("DROP DATABASE {} WITH (FORCE)", self.name);
        // The test's own runtime cannot be blocked on from inside it.
        let _ = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(execute(&server, statement))
        })
        .join();
    }
}

async fn execute(url: &str, statement: String) -> sqlx::Result<()> {
    let mut connection = PgConnection::connect(url).await?;
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
    connection.close().await
}
