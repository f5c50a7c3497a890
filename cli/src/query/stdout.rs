//! Where results go.

use std::{
    io::{self, IsTerminal, Write},
    process,
};

use crate::terminal::escape_controls;

/// Spells out control characters if it is a terminal, whatever the format.
///
/// Ends the process quietly once the reader has had enough, as in `tamis query ... | head`. This
/// cannot be left to the caller, because Arrow's writers turn I/O errors into text.
pub struct Stdout {
    /// On a terminal, what awaits its newline. A write may end inside a character.
    line: Option<Vec<u8>>,
}

impl Stdout {
    pub fn open() -> Self {
        Self { line: io::stdout().is_terminal().then(Vec::new) }
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(line) = &mut self.line else {
            return io::stdout().write(bytes).inspect_err(exit_on_broken_pipe);
        };
        let whole_lines = memchr::memrchr(b'\n', bytes).map(|last| &bytes[..=last]);
        line.extend(whole_lines.unwrap_or(bytes));
        if whole_lines.is_some() {
            self.flush()?;
        }
        Ok(whole_lines.unwrap_or(bytes).len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Some(line) = &mut self.line {
            io::stdout().write_all(escape_controls(&String::from_utf8_lossy(line)).as_bytes())?;
            line.clear();
        }
        io::stdout().flush().inspect_err(exit_on_broken_pipe)
    }
}

fn exit_on_broken_pipe(error: &io::Error) {
    if error.kind() == io::ErrorKind::BrokenPipe {
        process::exit(0);
    }
}
