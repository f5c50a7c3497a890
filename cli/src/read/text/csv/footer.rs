//! The end of a CSV file: rows to pass over, and a row of totals that would count everything twice.

use std::collections::VecDeque;

use anyhow::{Result, ensure};

use super::records::{Field, Records};
use crate::read::{
    ReadOptions,
    text::{Observed, cells::shown, chunks::CHUNK_BYTES, number},
};

const LABELS: [&str; 4] = ["total", "totals", "sum", "grand total"];
/// A total may be rounded to cents, and a sum of doubles is not exact.
const ABSOLUTE_SLACK: f64 = 0.005;
const RELATIVE_SLACK: f64 = 1e-9;

/// Where the last `count` rows that are not blank begin. `count` is at least 1.
pub fn start_of_last_rows(mut records: Records, count: usize) -> Result<usize> {
    let (mut starts, mut fields, mut start) = (VecDeque::new(), Vec::new(), 0);
    while records.next(&mut fields)?.is_some() {
        if !fields.iter().all(Field::is_blank) {
            starts.push_back(start);
        }
        if starts.len() > count {
            starts.pop_front();
        }
        start = records.position;
    }
    ensure!(
        starts.len() == count,
        "--skip-last-rows {count} is more rows than the file has, or than its last {} MiB have",
        CHUNK_BYTES >> 20
    );
    Ok(starts[0])
}

/// A row that starts with a word such as Total.
pub struct LabelledRow {
    line: u64,
    label: String,
    others: Vec<String>,
}

impl LabelledRow {
    pub fn of(fields: &[Field], line: u64) -> Option<Self> {
        let (first, others) = fields.split_first()?;
        let label = first.text.trim_ascii().trim_end_matches(':');
        LABELS.iter().any(|known| known.eq_ignore_ascii_case(label)).then(|| Self {
            line,
            label: shown(&first.text),
            others: others.iter().map(|field| field.text.trim_ascii().to_owned()).collect(),
        })
    }

    /// `columns` holds what the whole file has, with this row.
    pub fn check_is_data(
        &self,
        columns: &[(String, Observed)],
        options: &ReadOptions,
    ) -> Result<()> {
        let amount = |text: &str| number::amount(text, options.decimal_mark);
        let has_only_gaps_and_numbers = self.others.iter().any(String::is_empty)
            && self.others.iter().all(|text| text.is_empty() || amount(text).is_some());
        let has_a_sum =
            self.others.iter().zip(columns.iter().skip(1)).any(|(text, (_, column))| {
                amount(text).is_some_and(|total| {
                    let (above, slack) = (column.sum - total, total.abs() * RELATIVE_SLACK);
                    total.abs() > ABSOLUTE_SLACK && (above - total).abs() <= ABSOLUTE_SLACK + slack
                })
            });
        ensure!(
            !has_only_gaps_and_numbers && !has_a_sum,
            "line {}: the last row ({}) looks like totals, not like data. Pass --skip-last-rows 1 \
             to leave it out, or --skip-last-rows 0 to load it",
            self.line,
            self.label
        );
        Ok(())
    }
}
