//! Finds what separates a CSV file's fields.

use super::{
    header::{Row, commonest_width, sample},
    records::{Dialect, Field},
};
use crate::read::{
    ReadOptions,
    options::DecimalMark,
    text::chunks::{Start, first_line_length},
};

/// Where two fit equally well, the later is taken: values hold commas more often than semicolons.
const DELIMITERS: [u8; 4] = *b"|,;\t";

/// Passes over Excel's `sep=` line, if there is one. Returns the rest, and what that line names.
pub fn named<'a>(head: &'a str, start: &mut Start) -> (&'a str, Option<u8>) {
    let (first_line, rest) = head.split_at(first_line_length(head.as_bytes()));
    let [b's', b'e', b'p', b'=', named] = first_line.trim_end_matches(['\r', '\n']).as_bytes()
    else {
        return (head, None);
    };
    start.advance(first_line.as_bytes());
    (rest, Some(*named))
}

/// The likeliest delimiter, and the others that split every row just as evenly.
pub fn find(head: &str, options: &ReadOptions) -> (u8, Vec<u8>) {
    let splits = DELIMITERS.map(|delimiter| Split {
        delimiter,
        rows: sample(head, 1, Dialect::trimming(delimiter, options)).unwrap_or_default(),
    });
    let likeliest = splits.iter().max_by_key(|split| split.fit());
    let Some(likeliest) = likeliest.filter(|split| split.fit() > (0, 0)) else {
        return (b',', Vec::new());
    };
    let most_rows = likeliest.fit().0;
    let mut even = Vec::from_iter(splits.iter().filter(|split| split.is_even(most_rows)));
    let mut prefer = |is_better: &dyn Fn(&Split) -> bool| {
        if even.iter().any(|split| is_better(split)) {
            even.retain(|split| is_better(split));
        }
    };
    prefer(&|split| options.no_quotes || !split.cuts_quotes());
    prefer(&|split| split.fit().1 == options.names.len());
    prefer(&|split| split.delimiter != b',' || options.decimal_mark != Some(DecimalMark::Comma));
    let mut delimiters = Vec::from_iter(even.iter().map(|split| split.delimiter));
    (delimiters.pop().unwrap_or(likeliest.delimiter), delimiters)
}

/// The first rows, as one delimiter splits them.
struct Split<'a> {
    delimiter: u8,
    rows: Vec<Row<'a>>,
}

impl Split<'_> {
    /// How many rows are split alike, and into how many fields.
    fn fit(&self) -> (usize, usize) {
        let header_width = self.rows.first().map_or(0, |row| row.fields.len());
        match commonest_width(&self.rows) {
            (count, width @ 2..) => (count, width),
            // Bad rows are for the reader to name, with the delimiter that the header has.
            _ if header_width > 1 => (0, header_width),
            _ => (0, 0),
        }
    }

    fn is_even(&self, rows: usize) -> bool {
        rows > 0 && self.rows.len() == rows && self.fit().0 == rows
    }

    /// Whether it falls inside what another delimiter would read as a quoted field.
    fn cuts_quotes(&self) -> bool {
        let is_cut = |field: &Field| !field.is_quoted && field.text.matches('"').count() % 2 == 1;
        self.rows.iter().flat_map(|row| &row.fields).any(is_cut)
    }
}
