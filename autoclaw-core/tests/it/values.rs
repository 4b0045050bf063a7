//! Values reach a skill and come back from it exactly, or not at all.

use autoclaw_core::{json, message::Image, prelude::*};
use autoclaw_testkit::Scripted;

use crate::fixtures::*;

const ICCID: &str = "89014103211118510720";

#[tokio::test]
async fn a_long_number_in_the_arguments_is_never_rounded() {
    /// Look a card up.
    #[derive(Deserialize, JsonSchema, Skill)]
    struct FindCard {
        /// Its number.
        text: Option<String>,
        /// The same, where every digit would not fit.
        float: Option<f64>,
        /// The same again.
        integer: Option<u64>,
    }

    impl Execute for FindCard {
        type Output = String;

        async fn execute(self, _cx: &Context) -> Result<String> {
            Ok(format!("{:?} {:?} {:?}", self.text, self.float, self.integer))
        }
    }
    let call = |field| {
        one_call(
            Skills::new().skill::<FindCard>(),
            "find_card",
            format!(r#"{{"{field}": {ICCID}}}"#),
        )
    };
    assert_eq!(call("text").await.unwrap().to_text(), format!("Some(\"{ICCID}\") None None"));
    for field in ["float", "integer"] {
        assert_eq!(call(field).await.unwrap_err().code(), Code::InvalidInput, "{field}");
    }
    let pi = one_call(
        Skills::new().skill::<FindCard>(),
        "find_card",
        r#"{"float": 3.14159265358979323846}"#,
    );
    assert!(pi.await.unwrap().to_text().contains("Some(3.141592653589793)"));
    let echo = skill(reads("echo"), |arguments, _| async { Ok(arguments) });
    let echoed = one_call(echo, "echo", format!(r#"{{"n": [{ICCID}, 0.1, 1e30]}}"#)).await;
    assert_eq!(echoed.unwrap().value(), &json!({"n": [ICCID, 0.1, 1e30]}));
}

#[tokio::test]
async fn a_long_number_in_a_result_is_exact_and_in_state_is_refused() {
    let number: u128 = ICCID.parse().unwrap();
    let give = skill(reads("give"), move |_, _| async move { Ok([number]) });
    assert!(one_call(give, "give", "{}").await.unwrap().to_text().contains(ICCID));
    let error = Context::<()>::default().state().set("card", &number).unwrap_err();
    assert_eq!(error.code(), Code::InvalidInput);
}

#[tokio::test]
async fn an_image_inside_an_output_reaches_the_model_as_an_image() {
    #[derive(Serialize)]
    struct Chart {
        title: &'static str,
        picture: Option<Image>,
    }
    let picture = || Image::new("image/png", vec![7; 3000]).ok();
    let skills = Skills::from_iter([
        skill(reads("maybe"), move |_, _| async move { Ok(picture()) }),
        skill(reads("chart"), move |_, _| async move {
            Ok(Chart { title: "Sales", picture: picture() })
        }),
    ]);
    let model = Scripted::new().calls([("maybe", "{}"), ("chart", "{}")]).say("Done.");
    let session = Agent::builder(&model).skills(skills).build().unwrap().session();
    session.send("Go.").await.unwrap();
    for result in results(&session).await {
        assert_eq!(result.result.unwrap().attachments(), [picture().unwrap().into()]);
    }
    let sent = text_of(&model.requests()[1]);
    assert!(sent.contains("Sales") && sent.len() < 500, "{sent}");
}

#[cfg(feature = "workflow")]
#[tokio::test]
async fn a_long_number_in_yaml_keeps_every_digit() {
    let numbers = [ICCID.to_owned(), format!("-{ICCID}"), ICCID.repeat(3), format!("0.{ICCID}1")];
    let steps =
        format!("steps: [{{name: a, skill: echo, parameters: {{n: [{}]}}}}]", numbers.join(", "));
    let workflow: autoclaw_core::workflow::Workflow = steps.parse().unwrap();
    let echo = skill(reads("echo"), |arguments, _| async { Ok(arguments) });
    let agent = Agent::builder(Scripted::new()).skills(echo).build().unwrap();
    let report = workflow.run(&agent, "run").unwrap().finish().await.unwrap();
    assert_eq!(report.steps["a"]["n"], json!(numbers));
}
