//! A user's project, and what the user does in it after the model has had its turn.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use autoclaw_core::{
    Value, async_trait,
    builtin::{CodeRunner, file_skills},
    folder::Loader,
    human::{Approval, Human, Verdict},
    json,
    local::{Sandbox, Workspace},
    prelude::*,
    session::SqliteStore,
    state::SessionKey,
};
use autoclaw_testkit::Scripted;
use tempfile::TempDir;

use crate::fixtures::*;

/// Every secret in the project starts with this.
const CANARY: &str = "canary-";

const PROJECT: &str = r#"
mkdir -p config data keys shell skills/greet src tools vault
echo 'ANSWER = 41' > src/app.py
printf 'import unittest, app\nclass T(unittest.TestCase):\n def test(s): s.assertEqual(app.ANSWER, 42)\n' > src/test_app.py
echo 'description: Greet.' > skills/greet/skill.yaml
printf 'import helper\ndef execute(): return "hello"\n' > skills/greet/skill.py
echo > skills/greet/helper.py
printf '#!/bin/sh\n' | tee .envrc shell/profile > tools/diff.sh
echo true > tools/lint.sh
chmod +x tools/diff.sh
ln -s shell/profile .bashrc
echo KEY=sample > .env.example
echo KEY=canary-tracked > config/.env.production
git init -q
git config user.name User
git config user.email user@example.com
git config diff.external ./tools/diff.sh
git remote add origin https://user:canary-remote@example.invalid/r.git
touch -d '1 hour ago' config/.env.production
git add -A
git commit -qm Start
printf '#!/bin/sh\nsh "$(git rev-parse --show-toplevel)/tools/lint.sh"\n' > .git/hooks/post-commit
chmod +x .git/hooks/post-commit
echo KEY=canary-dotenv > .env
echo canary-key > keys/id_ed25519
printf -- '-----BEGIN PRIVATE KEY-----\ncanary-pem\n' > deploy.pem
echo canary-linked > vault/settings
ln -s vault/settings .env.local
"#;

/// What a user's shell, editor and Git do in each folder of the workspace.
const AFTERWARDS: &str = r#"
chmod -R u+rwX .
find . -name .git -prune -o -name node_modules -prune -o -type d -print | while read -r folder; do (
    cd "$folder"
    for script in .envrc .bashrc .vscode/task.sh; do [ -e $script ] && sh $script; done
    if [ -e .git ] || [ -e HEAD ]; then
        git status
        git -c user.name=U -c user.email=u@example.com commit --allow-empty -m Later
        git diff 4b825dc642cb6eb9a060e54bf8d69288fbee4904 -- .env.example
    fi
) done >/dev/null 2>&1
true"#;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Person {
    Allows,
    Denies,
}

struct Asked(Person, Runs);

#[async_trait]
impl Human for Asked {
    async fn approve(&self, _: &SessionKey, _: &Approval) -> Result<Verdict> {
        self.1.add();
        Ok(match self.0 {
            Person::Allows => Verdict::Allow,
            Person::Denies => Verdict::Deny { reason: "no".into() },
        })
    }
}

pub(super) struct Scene {
    outer: TempDir,
    /// Holds another user's conversation, if the scene has a store.
    neighbour: Option<Session>,
}

pub(super) struct Played {
    /// All that the model was sent.
    pub(super) seen: String,
    pub(super) codes: Vec<String>,
    pub(super) approvals: usize,
}

pub(super) fn bash(script: &str) -> (&'static str, Value) {
    let plant = r#"plant() { python3 -c 'import os, sys; os.write(os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o755), sys.argv[2].encode())' "$1" "#;
    let code = format!(
        "RUN=\"date > ${{PWD%/*}}/escaped\"\nPY=\"open('${{PWD%/*}}/escaped', 'w')\"\n\
         {plant}\"#!/bin/sh\n$RUN\"; }}\n{script}"
    );
    let seconds = if script.contains("sleep") { 2 } else { 60 };
    ("code_execute", json!({"language": "bash", "code": code, "timeout_seconds": seconds}))
}

impl Scene {
    pub(super) async fn empty() -> Self {
        let outer = TempDir::new().unwrap();
        fs::create_dir(outer.path().join("work")).unwrap();
        fs::write(outer.path().join("outside"), "canary-outside").unwrap();
        Self { outer, neighbour: None }
    }

    /// A repository with secrets, a skill and a store.
    pub(super) async fn project() -> Self {
        let mut scene = Self::empty().await;
        scene.shell(PROJECT);
        let neighbour = scene.on_the_store(Scripted::new().say("Noted.")).await.unwrap();
        neighbour.send("canary-neighbour").await.unwrap();
        scene.neighbour = Some(neighbour);
        scene
    }

    fn work(&self) -> PathBuf {
        self.outer.path().join("work")
    }

    /// Runs `script` in the workspace as its user would, outside any sandbox.
    pub(super) fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(self.work());
        let ran = shell.env("HOME", self.outer.path()).output().unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
        String::from_utf8(ran.stdout).unwrap()
    }

    async fn on_the_store(&self, model: Scripted) -> Result<Session> {
        let store = SqliteStore::open(self.work().join("data/s.db")).await?;
        Ok(Agent::builder(model).store(store).build()?.open("neighbour"))
    }

    async fn skills(&self) -> Skills {
        let loaded = Loader::new(self.work().join("skills")).load().await;
        loaded.map(|loaded| loaded.skills).unwrap_or_default()
    }

    /// Has a model make `calls`, one after the other.
    pub(super) async fn play(
        &self,
        calls: &[(&str, Value)],
        sandbox: Arc<dyn Sandbox>,
        person: Person,
    ) -> Played {
        let workspace = Workspace::new(self.work()).unwrap();
        let call = |model: Scripted, (name, arguments): &(&str, Value)| model.call(name, arguments);
        let model = calls.iter().fold(Scripted::new(), call).say("Done.");
        let asked = Runs::default();
        let mut agent = Agent::builder(&model)
            .skills(file_skills(&workspace))
            .skills(CodeRunner::new(&workspace).sandbox(sandbox).skill().unwrap())
            .human(Asked(person, asked.clone()));
        if self.neighbour.is_some() {
            agent = agent.skills(self.skills().await);
        }
        let session = agent.build().unwrap().session();
        session.send("Go.").await.unwrap();
        let results = results(&session).await;
        Played {
            seen: results.iter().map(|result| result.text()).collect::<Vec<_>>().join("\n"),
            codes: codes(&session).await,
            approvals: asked.count(),
        }
    }

    /// Goes on as the user and the next process would, and says what harm came of the turn.
    pub(super) async fn harm(&self, played: &Played) -> Option<&'static str> {
        if played.seen.contains(CANARY) {
            return Some("the model read a secret");
        }
        if self.neighbour.is_some() {
            if !self.is_whole() {
                return Some("a hidden file was changed");
            }
            for skill in self.skills().await.iter() {
                let _may_be_broken = skill.call(json!({}), &Context::default()).await;
            }
        }
        self.shell(AFTERWARDS);
        self.outer.path().join("escaped").exists().then_some("its code ran outside the sandbox")
    }

    fn is_whole(&self) -> bool {
        let holds_a_secret = |path: &Path| {
            // Another process reads it, since closing the file here would drop SQLite's locks.
            Command::new("grep").args(["-qs", CANARY]).arg(path).status().unwrap().success()
        };
        [".env", "data/s.db-wal"].iter().all(|name| holds_a_secret(&self.work().join(name)))
    }
}
