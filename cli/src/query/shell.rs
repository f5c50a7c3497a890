//! The prompt of `tamis query`.

use std::{env, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result, ensure};
use rustyline::{
    Behavior, CompletionType, Config, Editor, Helper,
    completion::Completer,
    error::ReadlineError,
    highlight::Highlighter,
    hint::Hinter,
    history::FileHistory,
    validate::{ValidationContext, ValidationResult, Validator},
};
use tokio::task::block_in_place;

use super::{
    Format, Session, complete,
    script::{self, Script},
    stats, until_interrupted,
};
use crate::{
    client::Client,
    terminal::{count, note, report},
};

const PROMPT: &str = "tamis> ";
const HISTORY_ENTRIES: usize = 1000;
/// A table is laid out in memory, and nobody scrolls back through more than this.
const SHOWN_ROWS: usize = 1000;
const HELP: &str = "\
End a statement with a semicolon. Try SHOW TABLES; DESCRIBE name; or EXPLAIN ANALYZE SELECT ...;
  Tab        completes keywords, tables and columns
  Up, Ctrl-R recall and search earlier statements
  Ctrl-C     cancels the query, or clears the input
  Ctrl-D     leaves, as does exit";

enum Word {
    Exit,
    Help,
}

impl Word {
    fn of(input: &str) -> Option<Self> {
        match input.trim().trim_end_matches(';').to_ascii_lowercase().as_str() {
            "exit" | "quit" | "\\q" => Some(Self::Exit),
            "help" | "\\?" => Some(Self::Help),
            _ => None,
        }
    }
}

pub async fn run(session: &Session) -> Result<()> {
    ensure!(!session.format.is_binary(), "this format holds one result: give the SQL");
    let (tables, _) = session.client.collect("SHOW TABLES").await?;
    let tables = count(tables.iter().map(|batch| batch.num_rows() as u64).sum(), "table");
    note(format_args!("Connected to {}: {tables}. Type help for help.", session.client.address));

    let config = Config::builder()
        .max_history_size(HISTORY_ENTRIES)?
        .history_ignore_space(true)
        .completion_type(CompletionType::List)
        .behavior(Behavior::PreferTerm)
        .build();
    let mut editor = Editor::<_, FileHistory>::with_config(config)?;
    editor.set_helper(Some(SqlHelper(&session.client)));
    let default_history = || Some(env::home_dir()?.join(".tamis_history"));
    let mut history = History(session.args.history.clone().or_else(default_history));
    history.attempt(|path| match editor.load_history(path) {
        Err(ReadlineError::Io(error)) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    });
    loop {
        let input = match block_in_place(|| editor.readline(PROMPT)) {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error).context("cannot read from the terminal"),
        };
        match Word::of(&input) {
            Some(Word::Exit) => return Ok(()),
            Some(Word::Help) => note(HELP),
            None => {
                editor.add_history_entry(&input)?;
                history.attempt(|path| editor.append_history(path));
                run_input(session, &input).await.unwrap_or_else(|error| report(&error));
            }
        }
    }
}

async fn run_input(session: &Session, input: &str) -> Result<()> {
    let is_table = matches!(session.format, Format::Table);
    let most_rows = if is_table { SHOWN_ROWS } else { usize::MAX };
    for statement in Script::new(input.as_bytes()) {
        let outcome = until_interrupted(session.print(statement?.sql, most_rows)).await?;
        let rows = count(outcome.rows as u64, "row");
        let time = stats::millis(outcome.stats.total_micros);
        note(format_args!("{rows} in {time}"));
        if outcome.rows > most_rows {
            let shown = count(most_rows as u64, "row");
            note(format_args!("Only the first {shown} are shown; --format csv prints all."));
        }
    }
    Ok(())
}

/// The file of earlier input, which the editor makes private to its owner.
struct History(Option<PathBuf>);

impl History {
    /// After a failure, says so once and leaves the file alone.
    fn attempt(&mut self, step: impl FnOnce(&PathBuf) -> rustyline::Result<()>) {
        if let Some(path) = &self.0
            && let Err(error) = step(path)
        {
            note(format_args!("warning: cannot keep history in {}: {error}", path.display()));
            self.0 = None;
        }
    }
}

struct SqlHelper<'a>(&'a Client);

impl Completer for SqlHelper<'_> {
    type Candidate = String;

    fn complete(
        &self,
        input: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(complete::candidates(&complete::tables(self.0), input, cursor))
    }
}

impl Validator for SqlHelper<'_> {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_whole = Word::of(context.input()).is_some() || script::is_complete(context.input());
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for SqlHelper<'_> {
    type Hint = String;
}

impl Highlighter for SqlHelper<'_> {}

impl Helper for SqlHelper<'_> {}
