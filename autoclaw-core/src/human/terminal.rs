use std::{
    fmt,
    io::{self, Write},
    sync::Arc,
};

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::{Answer, Approval, Human, Question, Verdict};
use crate::{
    error::{Code, Error, Result},
    message::{parse_json, printable},
    state::SessionKey,
};

type Prompter = Box<dyn FnMut(&str) -> Option<String> + Send>;

/// A [`Human`] at the terminal, who is asked one thing at a time. The end of input means no.
#[derive(Clone)]
pub struct Terminal(Arc<Mutex<Prompter>>);

impl Default for Terminal {
    fn default() -> Self {
        Self::with_prompter(|prompt| {
            let mut line = String::new();
            write!(io::stderr(), "{prompt}").ok()?;
            io::stdin().read_line(&mut line).ok().filter(|bytes| *bytes > 0).map(|_| line)
        })
    }
}

impl Terminal {
    /// Asks on standard error, and reads standard input.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks through `prompter`, which shows a text and returns a line. It may block.
    pub fn with_prompter(prompter: impl FnMut(&str) -> Option<String> + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Box::new(prompter))))
    }

    async fn converse<T: Send + 'static>(
        &self,
        dialogue: impl FnOnce(&mut dyn FnMut(&str) -> Option<String>) -> Option<T> + Send + 'static,
    ) -> Result<T> {
        let mut prompter = self.0.clone().lock_owned().await;
        let reply = crate::background::unblock(move || {
            // What was typed before the question was shown is no answer to it.
            #[cfg(unix)]
            let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
            Ok(dialogue(&mut |text| Some(prompter(&printable(text))?.trim().to_owned())))
        })
        .await?;
        reply.ok_or_else(|| Error::new(Code::PermissionDenied, "the person did not reply"))
    }
}

#[async_trait]
impl Human for Terminal {
    async fn approve(&self, _session: &SessionKey, approval: &Approval) -> Result<Verdict> {
        const CHOICES: &str = "Run it? [y]es, [a]lways in this session, [e]dit, [N]o: ";
        let mut prompt = format!("{approval}\n{CHOICES}");
        self.converse(move |ask| {
            loop {
                prompt = match ask(&prompt)?.to_lowercase().as_str() {
                    "y" | "yes" => return Some(Verdict::Allow),
                    "a" | "always" => return Some(Verdict::AllowForSession),
                    "" | "n" | "no" => {
                        return Some(Verdict::Deny { reason: "the user said no".into() });
                    }
                    "e" | "edit" => match parse_json(&ask("The new arguments, as JSON: ")?) {
                        Ok(arguments) => return Some(Verdict::Edit { arguments }),
                        Err(why) => format!("That is not JSON: {why}\n{CHOICES}"),
                    },
                    _ => CHOICES.into(),
                };
            }
        })
        .await
    }

    async fn ask(&self, _session: &SessionKey, question: &Question) -> Result<Option<Answer>> {
        let options: String = question
            .options
            .iter()
            .zip(1..)
            .map(|(option, number)| format!("  {number}. {option}\n"))
            .collect();
        let how = match (question.options.is_empty(), question.multiple) {
            (true, _) => "Your answer",
            (false, false) => "A number, or your own words",
            (false, true) => "One or more numbers, or your own words",
        };
        let prompt = format!("{}\n{options}{how}: ", question.text);
        let question = question.clone();
        self.converse(move |ask| Some(Some(question.read_answer(&ask(&prompt)?)))).await
    }
}

impl fmt::Debug for Terminal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Terminal")
    }
}
