//! The skills for files.

use std::fs;

use autoclaw_core::{Value, builtin::file_skills, json, local::Workspace, prelude::*};

use crate::workspace::workspace;

async fn call(workspace: &Workspace, skill: &str, arguments: Value) -> Result<String> {
    let output = file_skills(workspace).get(skill)?.call(arguments, &Context::default()).await?;
    Ok(output.to_text().into())
}

#[test]
fn the_built_in_skills_lint_clean() {
    use autoclaw_core::builtin::*;
    let (_outer, workspace) = workspace();
    let skills = file_skills(&workspace).with(CodeRunner::new(&workspace).skill().unwrap());
    let skills = skills.skill::<AskUserQuestion>().skill_with::<WebFetch, _>(Fetcher::new());
    autoclaw_testkit::assert_lint(
        &skills.skill_with::<WebSearch, _>(Searxng::new("http://localhost").unwrap()),
    );
}

#[tokio::test]
async fn following_the_pages_gives_the_whole_file() {
    let (_outer, workspace) = workspace();
    let text = format!("{}{}\nlast", "short line\n".repeat(2500), "猫".repeat(50_000));
    call(&workspace, "file_write", json!({"path": "a/b.txt", "content": text})).await.unwrap();
    let mut read = String::new();
    let mut arguments = json!({"path": "a/b.txt"});
    loop {
        let page = call(&workspace, "file_read", arguments).await.unwrap();
        let Some((page, next)) = page.split_once("\n[There is more. Read on with ") else {
            break read += &page;
        };
        read += page;
        arguments = json!({"path": "a/b.txt"});
        for (name, number) in
            next.trim_end_matches(".]").split(", ").map(|pair| pair.split_once('=').unwrap())
        {
            arguments[name] = number.into();
        }
    }
    assert!(read == text);
    let past = call(&workspace, "file_read", json!({"path": "a/b.txt", "offset": 9999})).await;
    assert!(past.unwrap_err().message().ends_with("ends at line 2502"));
    assert_eq!(call(&workspace, "file_read", json!({"path": "."})).await.unwrap(), "a/\n");
}

#[tokio::test]
async fn a_windows_file_reads_the_same_and_keeps_its_form_through_an_edit() {
    let (outer, workspace) = workspace();
    let file = outer.path().join("work/w.txt");
    fs::write(&file, "\u{feff}one\r\ntwo\r\ntwo\r\n").unwrap();
    assert_eq!(
        call(&workspace, "file_read", json!({"path": "w.txt"})).await.unwrap(),
        "one\ntwo\ntwo\n"
    );
    let edit = |old, all| {
        call(
            &workspace,
            "file_edit",
            json!({"path": "w.txt", "old_text": old, "new_text": "$1\n2", "replace_all": all}),
        )
    };
    assert!(edit("two", false).await.unwrap_err().message().contains("occurs 2 times"));
    assert!(edit("t.o", true).await.unwrap_err().message().contains("does not occur"));
    edit("one\ntwo", false).await.unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), "\u{feff}$1\r\n2\r\ntwo\r\n");

    fs::write(&file, b"caf\xe9 two").unwrap();
    assert!(edit("two", false).await.unwrap_err().message().ends_with("is not UTF-8 text"));
    assert_eq!(fs::read(&file).unwrap(), b"caf\xe9 two");
}

#[tokio::test]
async fn files_are_found_by_name_and_content_inside_the_workspace_only() {
    let (outer, workspace) = workspace();
    for (path, content) in [
        ("q2/Sales W23.XLSX", ""),
        ("q2/old/notes.md", "a\nSwordfish (raw)"),
        (".git/x.md", "swordfish"),
    ] {
        call(&workspace, "file_write", json!({"path": path, "content": content})).await.unwrap();
    }
    std::os::unix::fs::symlink("../secret", outer.path().join("work/link.txt")).unwrap();
    let find = |arguments| call(&workspace, "file_find", arguments);
    assert_eq!(find(json!({"pattern": "sales*W23*.xlsx"})).await.unwrap(), "q2/Sales W23.XLSX");
    assert_eq!(find(json!({"pattern": "old/*", "path": "q2"})).await.unwrap(), "q2/old/notes.md");
    assert_eq!(
        find(json!({"contains": "swordfish"})).await.unwrap(),
        "q2/old/notes.md:2: Swordfish (raw)\n[Too large or unreadable, and not searched: link.txt]"
    );
    for (arguments, code) in [
        (json!({"pattern": "q2/*.md"}), Code::NotFound),
        (json!({"pattern": "[a"}), Code::InvalidInput),
        (json!({"path": ".."}), Code::PermissionDenied),
    ] {
        assert_eq!(find(arguments).await.unwrap_err().code(), code);
    }
}

#[tokio::test]
async fn a_file_that_is_written_whole_keeps_its_mark_and_its_line_ends() {
    let (outer, workspace) = workspace();
    let file = outer.path().join("work/a.csv");
    fs::write(&file, "\u{feff}a,b\r\n1,2\r\n").unwrap();
    let read = call(&workspace, "file_read", json!({"path": "a.csv"})).await.unwrap();
    let content = read.replace('2', "3");
    call(&workspace, "file_write", json!({"path": "a.csv", "content": content})).await.unwrap();
    assert_eq!(fs::read_to_string(file).unwrap(), "\u{feff}a,b\r\n1,3\r\n");
}

#[tokio::test]
async fn an_application_can_hide_guard_and_lift_paths() {
    let (outer, workspace) = workspace();
    for name in ["payroll.csv", "deploy.sh", ".env.test"] {
        fs::write(outer.path().join("work").join(name), "text").unwrap();
    }
    let workspace = workspace.hide("payroll.csv").unwrap().guard("deploy.sh").unwrap();
    let workspace = workspace.lift(".env.test").unwrap();
    for (path, reads, writes) in
        [("payroll.csv", false, false), ("deploy.sh", true, false), (".env.test", true, true)]
    {
        let read = call(&workspace, "file_read", json!({"path": path})).await;
        let write = call(&workspace, "file_write", json!({"path": path, "content": "new"})).await;
        assert_eq!((read.is_ok(), write.is_ok()), (reads, writes), "{path}");
    }
}

#[test]
fn a_mark_is_never_quietly_weaker_than_it_was_meant() {
    let (outer, workspace) = workspace();
    fs::write(outer.path().join("work/payroll.csv"), "text").unwrap();
    assert_eq!(workspace.clone().hide("*.csv").unwrap_err().code(), Code::Config);
    let workspace = workspace.hide("payroll.csv").unwrap().guard("payroll.csv").unwrap();
    assert!(workspace.resolve("payroll.csv").unwrap().read(9).is_err());
}
