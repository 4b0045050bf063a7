use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Command, Stdio},
};

use autoclaw_core::session::{Archive, Event, Tenant, open_store};

const PASSWORD: &str = "correct horse";

fn start(arguments: &[&str], port: &str) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weekly_report"));
    command.args(arguments).envs([("SMTP_PASSWORD", PASSWORD), ("SMTP_PORT", port)]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Whether it succeeded, and all that it printed.
fn run(arguments: &[&str], port: &str, typed: &str) -> (bool, String) {
    let mut child = start(arguments, port);
    child.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.success(), String::from_utf8([output.stderr, output.stdout].concat()).unwrap())
}

#[tokio::test]
async fn with_the_mail_server_down_it_saves_a_draft_and_a_new_process_sends_it_once() {
    let home = tempfile::TempDir::new().unwrap();
    let folder = home.path().to_str().unwrap();
    assert!(run(&["samples", folder], "0", "").0);
    // Nothing can listen on port 0.
    let (sent, said) = run(&["run", folder], "0", "2\n");
    assert!(
        !sent && said.contains("2. sales_W23_final.xlsx") && said.contains("saved as a draft"),
        "{said}"
    );

    let mut mailbox = start(&["mailbox"], "0");
    let mut printed = BufReader::new(mailbox.stdout.take().unwrap());
    let mut mails = String::new();
    printed.read_line(&mut mails).unwrap();
    let port = mails.trim().rsplit(':').next().unwrap().to_owned();
    fs::remove_file(home.path().join("sales_W23_final.xlsx")).unwrap();
    let runs = ["W23", "W23", "W24"].map(|week| run(&["run", folder, week], &port, ""));
    mailbox.kill().unwrap();
    mailbox.wait().unwrap();
    assert!(runs.iter().all(|(sent, _)| *sent), "{runs:?}");
    printed.read_to_string(&mut mails).unwrap();
    for expected in ["Sales for W23", "Sales for W24"] {
        assert_eq!(mails.matches(expected).count(), 1, "{mails}");
    }
    assert_eq!(
        mails.matches("East China: 14560.0 (check Wed: 9800.0)\nNorth China: 4080.0\n").count(),
        2,
        "{mails}"
    );
    assert!(mails.contains("image/svg+xml"));

    let store = open_store(&format!("{folder}/runs.db")).await.unwrap();
    let log = Archive::new(store, Tenant::default()).export("W23").await.unwrap();
    let ran = log
        .events
        .iter()
        .filter_map(|event| if let Event::Result(call) = event { Some(&call.skill) } else { None });
    assert_eq!(
        ran.collect::<Vec<_>>(),
        ["file_find", "workflow_ask", "read_sales", "draw_chart", "send_report", "send_report"]
    );
    assert!(!log.to_string().contains(PASSWORD));
}
