//! Messages and progress for a person to read. Failing to show them never stops a command.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::args::Command;

/// Prints a line to stdout.
pub fn say(line: impl Display) {
    writeln!(io::stdout(), "{line}").ok();
}

/// Prints a line to stderr.
pub fn note(line: impl Display) {
    writeln!(io::stderr(), "{line}").ok();
}

/// Prints an error and its causes to stderr, on one line.
pub fn report(error: &anyhow::Error) {
    let message = format!("{error:#}");
    let lines: Vec<_> = message.lines().map(str::trim).collect();
    note(format_args!("error: {}", escape_controls(&lines.join(" "))));
}

/// Spells out the characters that a terminal would obey instead of showing, newlines aside.
pub fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// A bar on stderr, if that is a terminal, which vanishes when dropped.
pub fn progress_bar(label: String, length: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}% {elapsed}")?;
    let bar = ProgressBar::new(length).with_style(style).with_message(label);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

/// Such as "1 row" or "12,000 rows".
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

pub fn print_completions(shell: Shell) -> Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "tamis", &mut script);
    io::stdout().write_all(&script).context("cannot write the script")
}
