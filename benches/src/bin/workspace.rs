//! What the file skills and the sandbox cost in each folder that is named, which they walk to find
//! its protected paths. A file `autoclaw-bench.txt` is made there and removed.

use std::time::Instant;

use autoclaw_benches::median;
use autoclaw_core::{
    Context, Result,
    builtin::{CodeRunner, file_skills},
    json,
    local::Workspace,
};

const RUNS: usize = 15;
const FILE: &str = "autoclaw-bench.txt";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    for folder in std::env::args().skip(1) {
        let workspace = Workspace::new(&folder)?;
        let skills = file_skills(&workspace).with(CodeRunner::new(&workspace).skill()?);
        let calls = [
            ("file_write", json!({"path": FILE, "content": "text"})),
            ("file_read", json!({"path": FILE})),
            ("file_find", json!({"pattern": FILE})),
            ("code_execute", json!({"language": "bash", "code": "true"})),
        ];
        println!("{folder}");
        for (name, arguments) in calls {
            let mut times = Vec::new();
            for _ in 0..RUNS {
                let started = Instant::now();
                skills.get(name)?.call(arguments.clone(), &Context::default()).await?;
                times.push(started.elapsed());
            }
            println!(
                "  {name:<13} first {:>9.2?}  median {:>9.2?}",
                times[0],
                median(times.clone())
            );
        }
        std::fs::remove_file(workspace.resolve(FILE)?.path())?;
    }
    Ok(())
}
