//! Empty databases for the tests of the stores.

use std::{path::PathBuf, sync::Arc};

use autoclaw_core::session::{SessionId, Store, open_store};
use autoclaw_testkit::service;
use tempfile::TempDir;

pub(crate) struct Database {
    /// What `open_store` takes.
    pub(crate) location: String,
    folder: Option<TempDir>,
}

impl Database {
    pub(crate) fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        let location = folder.path().join("state/sessions.db").display().to_string();
        Self { location, folder: Some(folder) }
    }

    /// A schema of its own on the server at `url`.
    pub(crate) async fn on_server(url: &str) -> Self {
        let schema = format!("test_{}", SessionId::random()).replace('-', "_").to_lowercase();
        let location = format!("{url}&options=-csearch_path%3D{schema}");
        let database = Self { location, folder: None };
        database.execute(&format!("CREATE SCHEMA {schema}")).await;
        database
    }

    pub(crate) async fn postgres() -> Option<Self> {
        Some(Self::on_server(&service("AUTOCLAW_TEST_POSTGRES")?).await)
    }

    pub(crate) async fn each() -> Vec<Self> {
        [Self::sqlite()].into_iter().chain(Self::postgres().await).collect()
    }

    /// Each kind of database, holding the sample in `folder` under `tests/formats`.
    pub(crate) async fn each_with(folder: &str) -> Vec<Self> {
        let databases = Self::each().await;
        for database in &databases {
            database.fill_from(folder).await;
        }
        databases
    }

    pub(crate) async fn fill_from(&self, folder: &str) {
        let folder = PathBuf::from("tests/formats").join(folder);
        match self.file() {
            Some(file) => {
                std::fs::create_dir(file.parent().unwrap()).unwrap();
                std::fs::copy(folder.join("sqlite.db"), file).unwrap();
            }
            None => {
                self.execute(&std::fs::read_to_string(folder.join("postgres.sql")).unwrap()).await
            }
        }
    }

    pub(crate) fn file(&self) -> Option<PathBuf> {
        self.folder.as_ref().map(|_| self.location.clone().into())
    }

    /// A connection of its own, as another worker would have.
    pub(crate) async fn open(&self) -> Arc<dyn Store> {
        open_store(&self.location).await.unwrap()
    }

    /// Runs SQL behind the store's back. `$.` stands for the prefix of its tables.
    pub(crate) async fn execute(&self, sql: &str) {
        self.try_execute(sql).await.unwrap();
    }

    pub(crate) async fn try_execute(&self, sql: &str) -> Result<(), String> {
        if let Some(file) = self.file() {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            let connection = rusqlite::Connection::open(file).unwrap();
            return connection.execute_batch(&sql.replace("$.", "")).map_err(|why| why.to_string());
        }
        let (server, query) = self.location.split_once('?').unwrap();
        let plain = format!("{server}?{}", query.rsplit('&').next().unwrap());
        let (client, running) =
            tokio_postgres::connect(&plain, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(running);
        client
            .batch_execute(&sql.replace("$.", "autoclaw_"))
            .await
            .map_err(|why| format!("{why:?}"))
    }
}
