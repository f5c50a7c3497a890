//! Child processes that end with the test that started them.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Mutex, mpsc},
    thread,
    time::Duration,
};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System};

use super::{PATIENCE, eventually};

/// `TAMIS_TEST_BINARY` names another build to test, such as an optimised one.
fn binary() -> String {
    env::var("TAMIS_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_tamis-under-test").to_owned())
}

/// The `tamis` command.
pub fn tamis() -> Command {
    isolated(&binary())
}

/// The `tamis` command, able to hold only so many descriptors.
pub fn tamis_with_open_files(limit: u32) -> Command {
    let mut command = isolated("sh");
    command.args(["-c", &format!(r#"ulimit -n {limit} && exec "$0" "$@""#), &binary()]);
    command
}

/// The `tamis` command, which Ctrl-C ends even if the tests run in a shell's background and ignore it.
pub fn tamis_in_foreground() -> Command {
    let mut command = isolated("env");
    command.args(["--default-signal=INT", &binary()]);
    command
}

fn isolated(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        if ["TAMIS_", "OTEL_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    // Far from UTC, so that any use of the machine's zone shows in an answer.
    command.env("TZ", "Pacific/Auckland");
    command
}

/// A command that serves. It is killed when dropped.
pub struct Process {
    pub address: String,
    child: Child,
    stdout: Mutex<mpsc::Receiver<String>>,
}

impl Process {
    /// Starts a service on a free port, and returns once it says that it is listening.
    pub fn start(command: &mut Command) -> Self {
        Self::start_at(command, "127.0.0.1:0")
    }

    pub fn start_at(command: &mut Command, address: &str) -> Self {
        let mut child = command.args(["--listen", address]).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let (sender, receiver) = mpsc::channel();
        // Reads to the end, so that the process never meets a full or closed pipe.
        thread::spawn(move || lines.for_each(|line| drop(sender.send(line))));
        let mut process = Self { address: String::new(), child, stdout: Mutex::new(receiver) };
        let output = process.read_until("listening on ");
        process.address = output.trim().strip_prefix("listening on ").unwrap().to_owned();
        process
    }

    /// What it prints from here up to the line that holds `marker`.
    pub fn read_until(&self, marker: &str) -> String {
        let mut output = String::new();
        while !output.contains(marker) {
            let line = self.stdout.lock().unwrap().recv_timeout(PATIENCE);
            output += &line.unwrap_or_else(|_| panic!("`{marker}` never came after: {output}"));
            output.push('\n');
        }
        output
    }

    pub fn pid(&self) -> Pid {
        Pid::from_u32(self.child.id())
    }

    pub fn signal(&self, signal: Signal) {
        send_signal(self.pid(), signal);
    }

    pub fn children(&self) -> Vec<Pid> {
        let system = look_at(ProcessesToUpdate::All);
        let processes = system.processes().values();
        processes.filter(|other| other.parent() == Some(self.pid())).map(|own| own.pid()).collect()
    }

    /// Fails if the process has died.
    pub fn cpu_time(&self) -> Duration {
        assert!(is_running(self.pid()), "the process at {} died", self.address);
        Duration::from_millis(inspect(self.pid(), sysinfo::Process::accumulated_cpu_time).unwrap())
    }

    pub async fn exit_status(&mut self) -> ExitStatus {
        eventually("the process ends", async || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the process is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn is_running(pid: Pid) -> bool {
    inspect(pid, sysinfo::Process::status).is_some_and(|status| status != ProcessStatus::Zombie)
}

pub fn send_signal(pid: Pid, signal: Signal) {
    let sent = inspect(pid, |process| process.kill_with(signal));
    assert_eq!(sent, Some(Some(true)), "cannot send {signal} to {pid}");
}

fn inspect<T>(pid: Pid, read: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
    look_at(ProcessesToUpdate::Some(&[pid])).process(pid).map(read)
}

fn look_at(processes: ProcessesToUpdate) -> System {
    let mut system = System::new().unwrap();
    let details = ProcessRefreshKind::nothing().without_tasks().with_cpu();
    system.refresh_processes_specifics(processes, true, details);
    system
}
