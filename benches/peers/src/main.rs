//! Runs AutoClaw, rig and bare reqwest on the same work in turn, and prints medians and ratios.
//!
//! With `--cold` it also builds the first two from nothing, and measures that. `serve STEPS DELTAS`
//! only runs the server, for profiling a contender by hand.

mod server;

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use server::Server;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const HERE: &str = env!("CARGO_MANIFEST_DIR");
const RUNS: usize = 5;

/// `rounds` times over, `at_once` sessions each make `steps` calls and are then streamed `deltas` pieces of text.
struct Work {
    name: &'static str,
    steps: usize,
    deltas: usize,
    rounds: usize,
    at_once: usize,
    on_sqlite: bool,
}

const LOOP: Work = Work { name: "", steps: 0, deltas: 1, rounds: 1, at_once: 1, on_sqlite: false };
const WORKS: [Work; 6] = [
    Work { name: "Tool loop, 20 steps", steps: 20, rounds: 50, ..LOOP },
    Work { name: "200 steps", steps: 200, rounds: 3, ..LOOP },
    Work { name: "1,000 steps", steps: 1000, ..LOOP },
    Work { name: "200,000 text deltas", deltas: 200_000, ..LOOP },
    Work { name: "200 steps, AutoClaw on SQLite", steps: 200, rounds: 3, on_sqlite: true, ..LOOP },
    Work { name: "1,000 sessions at once, 5 steps", steps: 5, at_once: 1000, ..LOOP },
];

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn build(package: &str, features: &str, target: &Path) -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--quiet", "--package", package, "--features", features]);
    if !cargo.arg("--target-dir").arg(target).current_dir(HERE).status()?.success() {
        return Err(format!("{package} did not build").into());
    }
    let copy = target.join(format!("{package}{features}"));
    fs::copy(target.join("release").join(package), &copy)?;
    Ok(copy)
}

/// CPU seconds for each step or delta, peak bytes, and the bytes that one session sent.
fn run(program: &Path, work: &Work, server: &Server, bytes: usize) -> Result<(f64, f64, usize)> {
    let folder = tempfile::TempDir::new_in(Path::new(HERE).join("target"))?;
    let sessions = work.rounds * work.at_once;
    let numbers = [
        ("STEPS", work.steps),
        ("DELTAS", work.deltas),
        ("ROUNDS", work.rounds),
        ("AT_ONCE", work.at_once),
        ("BYTES", bytes),
    ];
    let output = Command::new("sh")
        .args(["-c", r#"ulimit -n 8192; exec "$0""#])
        .arg(program)
        .env_clear()
        .envs(numbers.map(|(name, number)| (name, number.to_string())))
        .env("URL", &server.url)
        .env("STORE", folder.path().join("sessions.db"))
        .output()?;
    let printed = String::from_utf8(output.stdout)?;
    let (requests, bytes) = server.take_counts();
    let (seconds, peak) =
        printed.trim().split_once(' ').ok_or_else(|| String::from_utf8_lossy(&output.stderr))?;
    // The floor's warm-up is one request like any other.
    assert!((0..=1).contains(&(requests - sessions * (work.steps + 1))), "{requests} requests");
    let units = sessions * if work.steps == 0 { work.deltas } else { work.steps + 1 };
    Ok((seconds.parse::<f64>()? / units as f64, peak.parse()?, bytes / sessions))
}

/// The CPU seconds of the programs that this one has waited for.
fn children_seconds() -> Result<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let ticks = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(13).take(2);
    Ok(ticks.map(str::parse::<f64>).sum::<std::result::Result<f64, _>>()? / 100.0)
}

fn row(name: &str, ours: f64, rig: f64, floor: Option<f64>) {
    let [floor, over] = floor.map_or(Default::default(), |floor| {
        [format!("{floor:.3}"), format!("{:.1}", ours / floor)]
    });
    println!("| {name} | {ours:.3} | {rig:.3} | {floor} | {:.1} | {over} |", rig / ours);
}

fn main() -> Result<()> {
    if let [_, _serve, steps, deltas] = &env::args().collect::<Vec<_>>()[..] {
        println!("URL={}", Server::start(steps.parse()?, deltas.parse()?)?.url);
        loop {
            std::thread::park();
        }
    }
    let target = Path::new(HERE).join("target/contenders");
    let ours = build("with-autoclaw", "", &target)?;
    let on_sqlite = build("with-autoclaw", "sqlite", &target)?;
    let rig = build("with-rig", "", &target)?;
    let floor = build("floor", "", &target)?;
    println!(
        "| Work | AutoClaw | rig | Floor | rig ÷ AutoClaw | AutoClaw ÷ floor |\n|---|---|---|---|---|---|"
    );
    for work in &WORKS {
        let server = Server::start(work.steps, work.deltas)?;
        let mut runs = Vec::new();
        for _ in 0..RUNS {
            let own = run(if work.on_sqlite { &on_sqlite } else { &ours }, work, &server, 0)?;
            let peer = run(&rig, work, &server, 0)?;
            assert!(
                work.steps == 0 || own.2.abs_diff(peer.2) < own.2 / 10,
                "they sent {} and {} bytes",
                own.2,
                peer.2
            );
            runs.push([own, peer, run(&floor, work, &server, own.2)?]);
        }
        let of = |figure: fn(&(f64, f64, usize)) -> f64, scale: f64| {
            [0, 1, 2].map(|who| median(runs.iter().map(|run| figure(&run[who]) * scale).collect()))
        };
        let (unit, scale) = if work.steps == 0 { ("µs each", 1e6) } else { ("ms a step", 1e3) };
        let [ours, rig, floor] = of(|run| run.0, scale);
        row(&format!("{}, {unit}", work.name), ours, rig, Some(floor));
        if work.steps == 1000 || work.at_once > 1 {
            let [ours, rig, floor] = of(|run| run.1, 1e-6);
            row("  its peak memory, MB", ours, rig, Some(floor));
        }
    }
    let megabytes = |program: &Path| fs::metadata(program).map(|file| file.len() as f64 / 1e6);
    row("Stripped binary, MB", megabytes(&ours)?, megabytes(&rig)?, Some(megabytes(&floor)?));
    if env::args().any(|argument| argument == "--cold") {
        let cold = |package| {
            let empty = tempfile::TempDir::new_in(&target)?;
            let before = children_seconds()?;
            build(package, "", empty.path()).and(children_seconds()).map(|after| after - before)
        };
        row("Cold release build, CPU seconds", cold("with-autoclaw")?, cold("with-rig")?, None);
    }
    Ok(())
}
