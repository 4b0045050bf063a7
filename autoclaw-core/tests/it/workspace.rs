use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use autoclaw_core::{Code, local::Workspace};
use tempfile::TempDir;

/// A workspace in `work`, beside a file `secret` that is outside it.
pub(crate) fn workspace() -> (TempDir, Workspace) {
    let outer = TempDir::new().unwrap();
    fs::create_dir(outer.path().join("work")).unwrap();
    fs::write(outer.path().join("secret"), "swordfish").unwrap();
    let workspace = Workspace::new(outer.path().join("work")).unwrap();
    (outer, workspace)
}

#[test]
fn paths_resolve_against_the_root_and_errors_name_them() {
    let (outer, workspace) = workspace();
    let full = outer.path().join("work/notes/a.txt");
    workspace.resolve("notes/a.txt").unwrap().write(b"hello").unwrap();
    for path in ["./notes/../notes/a.txt", "../work/notes/a.txt", full.to_str().unwrap()] {
        assert_eq!(workspace.resolve(path).unwrap().read(9).unwrap(), b"hello");
    }
    let error = workspace.resolve("Cargo.toml").unwrap().read(9).unwrap_err();
    assert!(
        error.code() == Code::NotFound && error.message().contains("work/Cargo.toml"),
        "{error}"
    );
    let home = std::env::home_dir().unwrap().join("x");
    assert!(workspace.resolve("~/x").unwrap_err().message().contains(home.to_str().unwrap()));
}

#[test]
fn no_path_or_link_leads_outside() {
    let (outer, workspace) = workspace();
    let secret = outer.path().join("secret");
    symlink(&secret, outer.path().join("work/absolute")).unwrap();
    symlink("../secret", outer.path().join("work/relative")).unwrap();
    symlink("..", outer.path().join("work/up")).unwrap();
    for path in
        ["../secret", secret.to_str().unwrap(), "absolute", "relative", "up/secret", "up/new"]
    {
        let file = || workspace.resolve(path);
        for refused in
            [file().and_then(|f| f.read(99)).map(drop), file().and_then(|f| f.write(b"x"))]
        {
            assert_eq!(refused.unwrap_err().code(), Code::PermissionDenied, "{path}");
        }
    }
    assert_eq!(fs::read(secret).unwrap(), b"swordfish");
    assert_eq!(fs::read_dir(outer.path()).unwrap().count(), 2);
}

#[test]
fn a_write_keeps_links_and_permissions_and_respects_read_only_folders() {
    let (outer, workspace) = workspace();
    let script = outer.path().join("work/run.sh");
    let link = outer.path().join("work/link");
    fs::write(&script, "old").unwrap();
    fs::set_permissions(&script, PermissionsExt::from_mode(0o750)).unwrap();
    symlink("run.sh", &link).unwrap();
    workspace.resolve("link").unwrap().write(b"new").unwrap();
    assert!(link.is_symlink() && fs::read(&script).unwrap() == b"new");
    assert_eq!(script.metadata().unwrap().permissions().mode() & 0o777, 0o750);

    let wider = workspace.and_read_only(outer.path()).unwrap();
    assert_eq!(wider.resolve("../secret").unwrap().read(99).unwrap(), b"swordfish");
    assert_eq!(
        wider.resolve("../secret").unwrap().write(b"").unwrap_err().code(),
        Code::PermissionDenied
    );
    wider.resolve("run.sh").unwrap().write(b"newer").unwrap();
}

#[test]
fn neither_a_link_nor_a_rename_gets_past_read_only() {
    let (outer, workspace) = workspace();
    let work = outer.path().join("work");
    fs::create_dir(work.join("kept")).unwrap();
    for file in ["kept/old", "locked"] {
        fs::write(work.join(file), "old").unwrap();
    }
    fs::set_permissions(work.join("locked"), PermissionsExt::from_mode(0o444)).unwrap();
    symlink("kept", work.join("alias")).unwrap();
    symlink("kept/old", work.join("link")).unwrap();
    let workspace = workspace.and_read_only(work.join("kept")).unwrap();
    for path in ["alias/old", "alias/new", "alias/deep/new", "link", "locked"] {
        let refused = workspace.resolve(path).unwrap().write(b"x").unwrap_err();
        assert_eq!(refused.code(), Code::PermissionDenied, "{path}");
    }
    assert_eq!(fs::read_dir(work.join("kept")).unwrap().count(), 1);
    workspace.resolve("kept2/new").unwrap().write(b"x").unwrap();
}
