//! The prompt of `tamis query`, on a real pseudo-terminal.

use std::{
    fs,
    io::{Read, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use tempfile::TempDir;

use crate::harness::{Cluster, Layout, PATIENCE, tamis};

/// Runs its arguments on a terminal, which it joins to its own stdin and stdout.
const RELAY: &str =
    "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
const PROMPT: &str = "tamis> ";
const UP: &str = "\x1b[A";
const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";

struct Terminal {
    relay: Child,
    output: mpsc::Receiver<u8>,
}

impl Terminal {
    fn open(cluster: &Cluster, home: &Path, flags: &[&str]) -> Self {
        let mut command = Command::new("python3");
        command.args(["-c", RELAY]).arg(tamis().get_program());
        command.args(["query", "--broker", &cluster.broker.address]).args(flags);
        command.env("TERM", "xterm").env("TAMIS_HISTORY", home.join("history"));
        let relay = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut relay = relay.expect("this test needs python3 on PATH");
        let bytes = std::io::BufReader::new(relay.stdout.take().unwrap()).bytes();
        let (sender, output) = mpsc::channel();
        thread::spawn(move || bytes.map_while(Result::ok).try_for_each(|byte| sender.send(byte)));
        let terminal = Self { relay, output };
        terminal.read_until(PROMPT);
        terminal
    }

    fn press(&mut self, keys: &str) {
        self.relay.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    fn read_until(&self, marker: &str) -> String {
        let mut shown = Vec::new();
        while !shown.ends_with(marker.as_bytes()) {
            let byte = self.output.recv_timeout(PATIENCE).unwrap_or_else(|_| {
                panic!("`{marker}` never came after: {:?}", String::from_utf8_lossy(&shown))
            });
            shown.push(byte);
        }
        String::from_utf8(shown).unwrap()
    }

    /// All that is shown from these keys to the prompt that follows `marker`.
    fn answer(&mut self, keys: &str, marker: &str) -> String {
        self.press(keys);
        self.read_until(marker) + &self.read_until(PROMPT)
    }

    fn leave(mut self, keys: &str) {
        self.press(keys);
        assert!(self.relay.wait().unwrap().success());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // Closing the terminal hangs up on the shell. Either fails only if the relay has ended.
        let _ = self.relay.kill();
        let _ = self.relay.wait();
    }
}

async fn start() -> (Cluster, TempDir) {
    let cluster = Cluster::start(1);
    let select = "SELECT value AS quantity FROM range(10000)";
    cluster.load_sql("widgets", Layout::default(), select).await;
    (cluster, TempDir::new().unwrap())
}

#[tokio::test]
async fn input_spans_lines_is_completed_and_is_remembered() {
    let (cluster, home) = start().await;
    let mut terminal = Terminal::open(&cluster, home.path(), &[]);
    let shown = terminal.answer("SELE\t SUM(quan\t), ';'\rFROM wid\t;\r", "1 row in ");
    assert!(shown.contains("49995000") && shown.contains(" ms"), "{shown}");
    terminal.leave(CTRL_D);
    let history = fs::metadata(home.path().join("history")).unwrap();
    assert_eq!(history.permissions().mode() & 0o777, 0o600);

    let mut terminal = Terminal::open(&cluster, home.path(), &[]);
    assert!(terminal.answer(&format!("{UP}\r"), "1 row in ").contains("49995000"));
    terminal.answer("SELECT * FROM missing;\r", "NOT_FOUND");
    let shown = terminal.answer("SELECT * FROM widgets ORDER BY 1;\r", "10,000 rows in ");
    assert!(shown.contains("| 999 ") && !shown.contains("| 1000 "));
    assert!(shown.contains("first 1,000 rows"));
    terminal.leave("exit\r");
}

#[tokio::test]
async fn ctrl_c_stops_the_query_and_keeps_the_shell() {
    let (cluster, home) = start().await;
    let mut terminal = Terminal::open(&cluster, home.path(), &["--timeout", "1h"]);
    let endless = "SELECT MAX(a.quantity + b.quantity - c.quantity) \
                   FROM widgets a, widgets b, widgets c;\r";
    for _ in 0..2 {
        terminal.press(endless);
        cluster.wait_for_work(Duration::from_millis(300)).await;
        terminal.answer(CTRL_C, "cancelled");
        cluster.wait_until_idle("Ctrl-C").await;
    }
    terminal.answer(&format!("SELECT 'unfinished{CTRL_C}"), "\n");
    assert!(terminal.answer("SELECT 6 * 7 AS n;\r", "1 row in ").contains("| 42 |"));
    terminal.leave(CTRL_D);
}

#[tokio::test]
async fn values_cannot_send_escapes_to_the_terminal() {
    let (cluster, home) = start().await;
    let select = "SELECT chr(27) || ']0;title' || chr(7) || chr(155) || 'J' AS \"\x1b]0;name\"";
    cluster.load_sql("sly", Layout::default(), select).await;
    for format in ["table", "csv", "json"] {
        let mut terminal = Terminal::open(&cluster, home.path(), &["--format", format]);
        let shown = terminal.answer("SELECT * FROM sly;\r", "1 row in ");
        assert!(shown.contains("]0;title") && shown.contains("]0;name"), "{shown:?}");
        assert!(!shown.contains("\x1b]") && !shown.contains(['\x07', '\u{9b}']), "{shown:?}");
        terminal.leave(CTRL_D);
    }
}
