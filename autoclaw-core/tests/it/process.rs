use std::time::Duration;

use autoclaw_core::{
    Code,
    local::{Exit, Process},
};

fn shell(script: &str) -> Process {
    Process::new("sh", ".").args(["-c", script])
}

/// Waits until the process is gone, or is dead and only waiting to be collected.
pub(crate) async fn assert_ends(pid: &str) {
    for _ in 0..2000 {
        let stat =
            std::fs::read_to_string(format!("/proc/{}/stat", pid.trim().parse::<u32>().unwrap()));
        if stat.ok().is_none_or(|stat| stat.contains(") Z ")) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    panic!("process {pid} is still running");
}

#[tokio::test]
async fn a_status_a_signal_and_a_timeout_are_told_apart() {
    assert_eq!(shell("exit 3").run().await.unwrap().exit, Exit::Code(3));
    assert_eq!(shell("kill -9 $$").run().await.unwrap().exit, Exit::Signal(9));
    let slow = shell("sleep 90").timeout(Duration::from_millis(20)).run().await.unwrap();
    assert_eq!(
        (slow.exit, slow.success().unwrap_err().code()),
        (Exit::TimedOut, &Code::SkillTimeout)
    );
    let failed = shell("echo why >&2; exit 1").run().await.unwrap().success().unwrap_err();
    assert_eq!(failed.message(), "the program exited with status 1: why");
}

#[tokio::test]
async fn no_descendant_outlives_the_deadline_or_the_program() {
    for script in ["sh -c 'echo $$; exec sleep 90' | cat", "sleep 90 & echo $!"] {
        let finished = shell(script).timeout(Duration::from_secs(1)).run().await.unwrap();
        assert_ends(&finished.stdout.text).await;
    }
}

#[tokio::test]
async fn output_is_bounded_and_keeps_its_ends() {
    let flood = shell("echo first; head -c 9000000 /dev/zero; echo last")
        .stdin(vec![0; 1 << 20])
        .max_output(1000);
    let stdout = flood.run().await.unwrap().stdout;
    assert!(
        stdout.text.starts_with("first")
            && stdout.text.ends_with("last\n")
            && stdout.text.len() < 1100
    );
    assert_eq!(stdout.dropped, 9_000_011 - 1000);
}

#[tokio::test]
async fn the_environment_is_explicit() {
    let shown =
        Process::new("env", "/").env("GIVEN", "a b").run().await.unwrap().success().unwrap();
    assert!(
        std::env::var_os("CARGO_MANIFEST_DIR").is_some() && !shown.contains("CARGO_MANIFEST_DIR=")
    );
    assert!(shown.contains("GIVEN=a b") && shown.contains("/.local/bin"));
    let missing = Process::new("no-such-program", ".").run().await.unwrap_err();
    assert!(
        missing.code() == Code::MissingRequirement && missing.hint().unwrap().contains("PATH=")
    );
}

#[tokio::test]
async fn a_desktop_program_needs_a_display_and_is_left_running() {
    let headless = shell("true").env("DISPLAY", "").env("WAYLAND_DISPLAY", "");
    assert!(headless.launch().await.unwrap_err().message().contains("there is no display"));
    assert!(
        shell("exit 2")
            .env("DISPLAY", ":9")
            .launch()
            .await
            .unwrap_err()
            .message()
            .contains("status 2")
    );

    let pid = shell("[ $DISPLAY = :9 ] && exec sleep 90")
        .env("DISPLAY", ":9")
        .launch()
        .await
        .unwrap()
        .to_string();
    assert_eq!(shell(&format!("kill {pid}")).run().await.unwrap().exit, Exit::Code(0));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_descendant_with_a_group_of_its_own_ends_at_the_deadline_too() {
    let script =
        Process::new("sh", ".").args(["-c", "timeout 90 sh -c 'echo $$; exec sleep 90'; true"]);
    let id = script.timeout(Duration::from_secs(1)).run().await.unwrap().stdout.text;
    assert_ends(id.trim()).await;
}

#[tokio::test]
async fn a_descendant_that_has_left_the_group_ends_when_the_program_returns() {
    for launcher in ["timeout 90", "setsid"] {
        let script =
            format!("({launcher} sh -c 'echo $$; exec sleep 90 >/dev/null' 2>&- &) | head -1");
        assert_ends(&shell(&script).run().await.unwrap().stdout.text).await;
    }
}
