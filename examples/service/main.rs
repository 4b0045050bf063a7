//! A company's assistant as a web service. `docs/deployment.md` shows how to call it.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `AUTOCLAW_MODEL` | The model. |
//! | `SERVICE_TOKENS` | Who may call, as `tenant/user=token,tenant/user=token`. |
//! | `SERVICE_DAILY_DOLLARS` | What each tenant may spend in a day. The default is 20. |
//! | `SERVICE_PRICE` | `input,output` in dollars for a million tokens, if the model's is not known. |
//! | `AUTOCLAW_STORE` | An SQLite file (the default is `service.db`), or a PostgreSQL URL. |
//! | `PORT` | The port on loopback. The default is 8080. |

mod auth;
mod registers;
mod routes;
mod skills;

use std::{env, time::Duration};

use autoclaw_core::{
    builtin::AskUserQuestion,
    human::Later,
    memory::Memory,
    message::Price,
    policy::{Budget, Deferral, Quota},
    prelude::*,
    session::open_store,
};
use tokio::{net::TcpListener, task::JoinSet};

use crate::auth::User;

const RECOVERED_AT_ONCE: usize = 200;

#[tokio::main]
async fn main() -> Result<()> {
    let model = model()?;
    let expenses = Agent::builder(model.clone())
        .system("You handle the expenses of staff.")
        .skill::<skills::Reimburse>()
        .skill::<skills::Total>()
        .build()?;
    let memory = Memory::per_user(|user: User| user.name);
    let daily = number(&setting("SERVICE_DAILY_DOLLARS", Some("20"))?)?;
    let agent = Agent::builder(model)
        .system("You are the company's assistant to its staff.")
        .skills(expenses.as_skill("expenses", "Books and looks up reimbursements.")?)
        .skills(registers::skills()?)
        .skill::<AskUserQuestion>()
        .deferral(Deferral::default().keep("expenses"))
        .extend(memory.clone())
        .human(Later)
        .budget(Budget::default().dollars(1.0))
        .middleware(Quota::per(Duration::from_secs(86_400)).dollars(daily))
        .shared_store(open_store(&setting("AUTOCLAW_STORE", Some("service.db"))?).await?)
        .build()?;
    tokio::spawn(recover(agent.clone()));

    let callers = auth::read_tokens(&setting("SERVICE_TOKENS", None)?, &agent, &memory)?;
    let listener =
        TcpListener::bind(format!("127.0.0.1:{}", setting("PORT", Some("8080"))?)).await?;
    println!("http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, routes::router(callers)).await?)
}

fn model() -> Result<Model> {
    let model = Model::new(setting("AUTOCLAW_MODEL", None)?);
    let Ok(price) = env::var("SERVICE_PRICE") else { return Ok(model) };
    let (input, output) = price.split_once(',').unwrap_or((&price, &price));
    Ok(model.price(Price::per_million(number(input)?, number(output)?)))
}

fn setting(name: &str, default: Option<&str>) -> Result<String> {
    let value = env::var(name).ok().or(default.map(String::from));
    value.ok_or_else(|| Error::new(Code::Config, format!("set {name}")))
}

fn number(text: &str) -> Result<f64> {
    text.trim().parse().map_err(|_| Error::new(Code::Config, format!("`{text}` is not a number")))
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
