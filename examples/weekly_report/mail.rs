use std::time::Duration;

use autoclaw_core::{local::Workspace, prelude::*, state::ExposeSecret};
use lettre::{
    Message,
    message::{Attachment, MultiPart, SinglePart},
    transport::smtp::{
        authentication::{Credentials, Mechanism},
        client::SmtpConnection,
        extension::ClientId,
    },
};

pub(crate) struct Post {
    pub(crate) workspace: Workspace,
    /// The port of the mail server. It is on loopback, so there is no TLS.
    pub(crate) port: u16,
}

/// Mail the report, with its chart attached.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(env = ["SMTP_PASSWORD"])]
pub(crate) struct SendReport {
    /// The address.
    to: String,
    /// The subject.
    subject: String,
    /// The report.
    text: String,
    /// The path of the chart.
    chart: String,
}

impl Execute<Post> for SendReport {
    type Output = String;

    async fn execute(self, cx: &Context<Post>) -> Result<String> {
        let chart = cx.deps().workspace.resolve(&self.chart)?.read(5 << 20)?;
        let chart = Attachment::new("chart.svg".into())
            .body(chart, "image/svg+xml".parse().map_err(Error::failed)?);
        let message = Message::builder()
            .from("reports@example.com".parse().map_err(Error::failed)?)
            .to(self.to.parse().map_err(Error::failed)?)
            .subject(self.subject)
            .multipart(
                MultiPart::mixed().singlepart(SinglePart::plain(self.text)).singlepart(chart),
            )
            .map_err(Error::failed)?;

        let address = ("127.0.0.1", cx.deps().port);
        let patience = Some(Duration::from_secs(20));
        let mut server =
            SmtpConnection::connect(address, patience, &ClientId::default(), None, None)
                .map_err(Error::failed)?;
        let login =
            Credentials::new("reports".into(), cx.secret("SMTP_PASSWORD")?.expose_secret().into());
        server
            .auth(&[Mechanism::Plain], &login)
            .map_err(|why| Error::new(Code::Auth, why.to_string()))?;
        // Unless the server has said no, a failure from here on may come after it took the mail.
        server.send(message.envelope(), &message.formatted()).map_err(|why| {
            match why.status() {
                Some(_) => Error::failed(why),
                None => {
                    Error::new(Code::OutcomeUnknown, format!("the mail may have been sent: {why}"))
                }
            }
        })?;
        let _ = server.quit();
        Ok(format!("Sent to {}.", self.to))
    }
}
