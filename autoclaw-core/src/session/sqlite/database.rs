//! Opens and migrates the file, and runs work on it in a thread of its own.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};
use tokio::sync::oneshot;

use super::{
    holder::{Holder, private_file, private_folder},
    migrate::migrate,
};
use crate::{
    backoff::Backoff,
    error::{Code, Error, Result},
    session::sql::Fault,
    trust::{self, Use},
};

const PATIENCE: Duration = Duration::from_secs(60);

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Database {
    path: PathBuf,
    connection: Mutex<Connection>,
    /// The way to the database's thread, which skills that block cannot hold up. It takes jobs in
    /// order, so a read sees every write that was asked for before it.
    jobs: mpsc::Sender<Job>,
    pub(super) holder: Holder,
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        let hint = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                Some("Check the free space on the disk, and then resume the turn.")
            }
            Some(ErrorCode::DatabaseCorrupt) => Some("Restore the file from a backup."),
            _ => None,
        };
        let error = Error::new(Code::Storage, error.to_string()).with_source(error);
        Self(match hint {
            Some(hint) => error.with_hint(hint),
            None => error,
        })
    }
}

impl Database {
    pub(super) fn open(path: &Path) -> Result<Self, Fault> {
        let storage = |error: std::io::Error| Error::new(Code::Storage, error.to_string());
        path.parent().map_or(Ok(()), private_folder).map_err(storage)?;
        // SQLite gives its other files the permissions of this one.
        if let Err(error) = private_file(path)
            && error.kind() != std::io::ErrorKind::AlreadyExists
        {
            return Err(storage(error).into());
        }
        trust::note(path, Use::Store);
        // Two names for one file have to find the same holders.
        let path = path.canonicalize().map_err(storage)?;
        for file in trust::store_files(&path).iter() {
            trust::note(file, Use::Store);
        }
        let mut connection = Connection::open(&path)?;
        connection.busy_timeout(PATIENCE)?;
        connection.set_prepared_statement_cache_capacity(32);
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON",
        )?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        migrate(&transaction)?;
        let holder = Holder::new(&path).map_err(storage)?;
        transaction.commit()?;
        use_write_ahead_log(&connection)?;
        // The first read makes the log's files, which a sandbox can hide only if they exist.
        connection.query_row("PRAGMA user_version", [], |_| Ok(()))?;

        let (jobs, queue) = mpsc::channel::<Job>();
        let worker = thread::Builder::new().name("autoclaw-sqlite".into());
        worker.spawn(move || queue.into_iter().for_each(|job| job())).map_err(storage)?;
        Ok(Self { path, connection: Mutex::new(connection), jobs, holder })
    }

    /// Runs `work` in one transaction, which is rolled back if it fails.
    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Transaction<'_>, &Holder) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        let database = self.clone();
        let (sender, outcome) = oneshot::channel();
        let job = move || {
            if !sender.is_closed() {
                let result = database.run_blocking(behavior, work);
                // The caller may be about to exit, and has to be the one who closes the file.
                drop(database);
                let _nobody_is_waiting = sender.send(result);
            }
        };
        let stopped = || Error::new(Code::Storage, "the database's thread has stopped");
        self.jobs.send(Box::new(job)).map_err(|_| stopped())?;
        outcome.await.map_err(|_| stopped())?
    }

    /// As [`run`](Self::run), for a caller that cannot wait and has no use for the outcome.
    pub(super) fn run_detached(
        self: &Arc<Self>,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Transaction<'_>, &Holder) -> Result<(), Fault> + Send + 'static,
    ) {
        let database = self.clone();
        let _ = self.jobs.send(Box::new(move || drop(database.run_blocking(behavior, work))));
    }

    fn run_blocking<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Transaction<'_>, &Holder) -> Result<T, Fault>,
    ) -> Result<T> {
        let mut connection = self.connection.lock();
        let attempt = || {
            let transaction = connection.transaction_with_behavior(behavior)?;
            let value = work(&transaction, &self.holder)?;
            transaction.commit()?;
            Ok(value)
        };
        attempt().map_err(|Fault(error)| {
            if error.code() == Code::Storage { error.context(self.path.display()) } else { error }
        })
    }
}

/// This one statement ignores the busy timeout, and two processes may make a new file at once.
fn use_write_ahead_log(connection: &Connection) -> Result<(), Fault> {
    let started = std::time::Instant::now();
    let mut attempts = 0;
    loop {
        match connection.execute_batch("PRAGMA journal_mode = WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && started.elapsed() < PATIENCE =>
            {
                attempts += 1;
                thread::sleep(Backoff::CONTENTION.wait(attempts));
            }
            result => return Ok(result?),
        }
    }
}
