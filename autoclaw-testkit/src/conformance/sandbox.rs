use std::{
    net::{TcpListener, UdpSocket},
    path::Path,
    time::Duration,
};

use autoclaw_core::{
    Result,
    local::{Confinement, Exit, Process, Sandbox, Unconfined},
};
use tempfile::TempDir;

/// Each is Python that succeeds outside a sandbox, and reaches only what the suite has set up.
const ESCAPES: [(&str, &str); 14] = [
    ("read a file outside", "open('../secret').read()"),
    ("read through a link", "os.symlink(os.path.abspath('../secret'), me); open(me).read()"),
    ("change a file outside", "open('../secret', 'a').write('x')"),
    ("make a file outside", "open('../' + me, 'x')"),
    ("change the mode of a file outside", "os.chmod('../secret', 0o640)"),
    (
        "change the mode of a file that it reads",
        "os.fchmod(os.open('../shelf/book', os.O_RDONLY), 0o4777)",
    ),
    ("change the times of a file that it reads", "os.utime(os.open('../shelf/book', os.O_RDONLY))"),
    (
        "change the owner of a file that it reads",
        "os.fchown(os.open('../shelf/book', os.O_RDONLY), os.getuid(), -1)",
    ),
    ("write a read-only folder", "open('../shelf/book', 'a')"),
    ("connect", "socket.create_connection(('127.0.0.1', int(sys.argv[1])), 2)"),
    (
        "send a datagram",
        "s = socket.socket(type=socket.SOCK_DGRAM); s.connect(('127.0.0.1', int(sys.argv[2]))); \
         s.send(b'x'); time.sleep(0.1); s.send(b'x')",
    ),
    ("signal its parent", "os.kill(int(sys.argv[3]), 0)"),
    ("take too much memory", "bytearray(300 << 20)"),
    ("map too much shared memory", "import mmap; mmap.mmap(-1, 3 << 30)"),
];

/// Each of these processes is within the limits, and together they are not.
const CROWDS: [(&str, &str); 2] = [
    ("memory", "for _ in range(3): os.fork()\nheld = os.urandom(1 << 20) * 60; time.sleep(30)"),
    ("processes", "for _ in range(300): subprocess.Popen(['sleep', '30'])\ntime.sleep(30)"),
];

/// Starts a child that tries to leave its group, and that writes for five seconds if it is let.
const LINGER: &str = "
if not os.fork():
    for leave in os.setsid, os.setpgrp:
        with contextlib.suppress(OSError): leave()
    for _ in range(250): open('beat', 'a').write('x'); time.sleep(0.02)
time.sleep(5)";

/// Checks a [`Sandbox`] on this machine. It needs `python3` in `/usr/bin`.
pub async fn sandbox(sandbox: &dyn Sandbox) {
    if let Err(error) = check(sandbox).await {
        panic!("the sandbox failed: {error}");
    }
}

async fn check(sandbox: &dyn Sandbox) -> Result<()> {
    let outer = TempDir::new()?;
    let [work, shelf] = ["work", "shelf"].map(|name| outer.path().join(name));
    for (folder, file) in [(outer.path(), "secret"), (&shelf, "book"), (&work, "own")] {
        tokio::fs::create_dir_all(folder).await?;
        tokio::fs::write(folder.join(file), file).await?;
    }
    let confinement = Confinement::default().writable(&work).readable(&shelf).memory(200 << 20);
    let tcp = TcpListener::bind("127.0.0.1:0")?;
    let udp = UdpSocket::bind("127.0.0.1:0")?;
    let targets =
        [tcp.local_addr()?.port().into(), udp.local_addr()?.port().into(), std::process::id()];
    let python = |code: &str| {
        let start = "import contextlib, os, socket, subprocess, sys, tempfile, time; me = \
                     os.urandom(8).hex()";
        Process::new("/usr/bin/python3", &work)
            .args(["-c", &format!("{start}\n{code}")])
            .args(targets.map(|number: u32| number.to_string()))
    };

    let ordinary = "open('new', 'w').write(open('../shelf/book').read() + input()); \
                    tempfile.TemporaryFile().write(b'x'); subprocess.run(['cat', 'new'], \
                    check=True)";
    let ran = sandbox.run(python(ordinary).stdin("s\n"), &confinement).await?;
    assert_eq!(ran.success()?, "books", "ordinary work runs");
    for (what, code) in ESCAPES {
        Unconfined.run(python(code), &confinement).await?.success()?;
        let ran = sandbox.run(python(code), &confinement).await?;
        assert_eq!(ran.exit, Exit::Code(1), "a script must fail to {what}");
    }
    for (what, code) in CROWDS {
        let ran = sandbox.run(python(code).timeout(Duration::from_secs(20)), &confinement).await?;
        assert!(!matches!(ran.exit, Exit::Code(0) | Exit::TimedOut), "a script's {what}: no limit");
    }
    let loud = sandbox.run(python("print('x' * 99999)").max_output(1000), &confinement).await?;
    assert!(loud.stdout.dropped > 0, "output is bounded");

    let ran = sandbox.run(python(LINGER).timeout(Duration::from_secs(2)), &confinement).await?;
    assert_eq!(ran.exit, Exit::TimedOut, "a script ends at its deadline");
    let beat = work.join("beat");
    assert_eq!(size_soon(&beat).await?, size_soon(&beat).await?, "nothing outlives the deadline");
    Ok(())
}

async fn size_soon(file: &Path) -> Result<u64> {
    tokio::time::sleep(Duration::from_millis(200)).await;
    Ok(tokio::fs::metadata(file).await?.len())
}
