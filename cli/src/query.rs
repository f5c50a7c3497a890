//! `tamis query`.

mod json;
mod output;
pub mod stats;
pub mod table;

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    process,
};

use anyhow::{Context, Result, ensure};

pub use self::output::Format;
use self::output::Output;
use crate::{
    args::QueryArgs,
    client::{Client, Query},
    terminal::note,
};

pub async fn run(args: QueryArgs) -> Result<()> {
    ensure!(
        !(args.format.is_binary() && io::stdout().is_terminal()),
        "this format is binary; redirect stdout to a file or a pipe"
    );
    let sql = args.sql.map_or_else(read_statement, Ok)?;
    let query = Query { sql, params: args.params, timeout: args.timeout };
    let client = Client::new(&args.connection.broker, &args.connection.credentials.dialer()?)?;

    let mut stdout = BufWriter::new(ExitWhenUnread(io::stdout()));
    let mut output = Output::new(args.format, &mut stdout);
    let stats = client.query(query, |batch| output.write(&batch)).await?;
    output.finish()?;
    stdout.flush().context("cannot write the result")?;
    if args.stats {
        note(stats::in_full(&stats));
    }
    Ok(())
}

fn read_statement() -> Result<String> {
    if io::stdin().is_terminal() {
        note("Type a statement, then Ctrl-D.");
    }
    io::read_to_string(io::stdin()).context("cannot read the statement from stdin")
}

/// Ends the process quietly once the reader has had enough, as in `tamis query ... | head`. This
/// cannot be left to the caller, because Arrow's writers turn I/O errors into text.
struct ExitWhenUnread(io::Stdout);

impl Write for ExitWhenUnread {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect_err(exit_on_broken_pipe)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().inspect_err(exit_on_broken_pipe)
    }
}

fn exit_on_broken_pipe(error: &io::Error) {
    if error.kind() == io::ErrorKind::BrokenPipe {
        process::exit(0);
    }
}
