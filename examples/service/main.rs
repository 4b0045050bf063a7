//! A company's expense assistant as a web service. `docs/deployment.md` shows how to call it.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `AUTOCLAW_MODEL` | The model. |
//! | `SERVICE_TOKENS` | Who may call, as `tenant=token,tenant=token`. |
//! | `AUTOCLAW_STORE` | An SQLite file (the default is `service.db`), or a PostgreSQL URL. |
//! | `PORT` | The port on loopback. The default is 8080. |

mod routes;
mod skills;

use std::{env, time::Duration};

use autoclaw_core::{
    builtin::AskUserQuestion, human::Later, policy::Quota, prelude::*, session::open_store,
};
use tokio::{net::TcpListener, task::JoinSet};

const RECOVERED_AT_ONCE: usize = 200;

#[tokio::main]
async fn main() -> Result<()> {
    let required =
        |name| env::var(name).map_err(|_| Error::new(Code::Config, format!("set {name}")));
    let or = |name, default: &str| env::var(name).unwrap_or_else(|_| default.into());
    let tenants = routes::read_tokens(&required("SERVICE_TOKENS")?)?;
    let agent = Agent::builder(required("AUTOCLAW_MODEL")?)
        .system("You help staff with their expenses.")
        .skill::<skills::Reimburse>()
        .skill::<skills::Total>()
        .skill::<AskUserQuestion>()
        .human(Later)
        .middleware(Quota::per(Duration::from_secs(86_400)).requests(100_000).tokens(50_000_000))
        .shared_store(open_store(&or("AUTOCLAW_STORE", "service.db")).await?)
        .build()?;
    tokio::spawn(recover(agent.clone()));

    let listener = TcpListener::bind(format!("127.0.0.1:{}", or("PORT", "8080"))).await?;
    println!("http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, routes::router(agent, tenants)).await?)
}

/// Finishes the turns of workers that have died. If two workers find the same one, the lease decides.
async fn recover(agent: Agent) {
    let mut turns = JoinSet::new();
    loop {
        match agent.interrupted(RECOVERED_AT_ONCE - turns.len()).await {
            Ok(sessions) => {
                for session in sessions {
                    turns.spawn(session.resume().into_future());
                }
            }
            Err(error) => eprintln!("{error}"),
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        while turns.try_join_next().is_some() {}
    }
}
