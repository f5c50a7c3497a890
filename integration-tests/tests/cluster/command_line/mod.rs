//! The `tamis` command, as a shell script would use it.

mod load;
mod local;
mod query;

use std::{
    fs::{self, File},
    process::{Command, Output},
};

use arrow::array::RecordBatch;
use parquet::arrow::ArrowWriter;
use tempfile::TempDir;

use crate::harness::{Process, tamis};

/// A client command aimed at this broker.
fn client(subcommand: &str, broker: &Process) -> Command {
    let mut command = tamis();
    command.args([subcommand, "--broker", &broker.address]);
    command
}

#[track_caller]
fn succeeds(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", text(&output.stderr));
    output
}

#[track_caller]
fn stdout_of(command: &mut Command) -> String {
    text(&succeeds(command).stdout)
}

#[track_caller]
fn assert_fails(command: &mut Command, mention: &str) {
    let output = command.output().unwrap();
    let complaint = text(&output.stderr);
    assert!(!output.status.success(), "{command:?} succeeded");
    assert!(complaint.contains(mention), "`{mention}` is missing from: {complaint}");
    assert!(!complaint.contains("panicked"), "{complaint}");
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Input files that go away with the test.
struct Files(TempDir);

impl Files {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    fn parquet(&self, name: &str, rows: &RecordBatch) -> String {
        let file = File::create(self.path(name)).unwrap();
        let mut writer = ArrowWriter::try_new(file, rows.schema(), None).unwrap();
        writer.write(rows).unwrap();
        writer.close().unwrap();
        self.path(name)
    }
}

#[test]
fn bad_arguments_are_explained() {
    let files = Files::new();
    let server = |store: &str| {
        let mut command = tamis();
        command.args(["server", "--listen", "127.0.0.1:0", "--store", store]);
        command
    };
    assert_fails(&mut tamis(), "tamis local --demo");
    assert_fails(server(&files.path("store")).args(["--memory-limit", "plenty"]), "2GiB");
    assert_fails(server(&files.path("store")).env("TAMIS_THREADS", "0"), "--threads");
    assert_fails(&mut server(&files.write("not-a-directory", "")), "not-a-directory");
}
