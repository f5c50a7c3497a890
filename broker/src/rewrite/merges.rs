//! Chooses the files to merge. No I/O.
//!
//! A merge keeps to one period, and takes its largest input only if the others make that grow by a
//! fixed factor. So a row is rewritten O(log n) times.

use std::collections::{BTreeMap, HashSet};

use roaring::RoaringBitmap;
use tamis_common::catalog::{Snapshot, column_index};
use tamis_vector::{Scalar, block_rows};

use crate::load::{Clock, Layout};

/// So few files cost a query nothing that it would notice.
const HANDFUL_FILES: u64 = 8;
/// Files of up to this many blocks are merged when there are many. Past it, rows cost more than files.
const SMALL_FILE_BLOCKS: usize = 4;
/// A bulk load starts with 23 files that are small, which are left as they are.
const LEAST_SMALL_FILES: usize = 32;
/// A file of wide rows is large enough, however few they are.
const MAX_SMALL_FILE_BYTES: u64 = 16 << 20;
/// Bounds the work that the background loses to a conflict, and the disk that its sort takes.
const MAX_MERGE_ROWS: u64 = 32 << 20;
const MAX_MERGE_FILES: u64 = 2048;

/// How much must have gathered for a merge to be worth its cost.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    least_inputs: usize,
    /// The largest input has at most this many times the rows of the others.
    most_skew: u64,
    most_rows: u64,
    most_files: u64,
}

/// For a period that is being written to.
pub const BUSY: Rule =
    Rule { least_inputs: 16, most_skew: 1, most_rows: MAX_MERGE_ROWS, most_files: MAX_MERGE_FILES };
/// Leaves only a few files short.
pub const QUIET: Rule = Rule { least_inputs: 2, most_skew: 8, ..BUSY };
const THOROUGH: Rule =
    Rule { least_inputs: 2, most_skew: u64::MAX, most_rows: u64::MAX, most_files: u64::MAX };

#[derive(Clone, Copy)]
pub enum Mode<'a> {
    Background {
        /// Files with lower numbers have been there for a while.
        first_recent_file: u32,
        settled: &'a HashSet<String>,
    },
    Thorough,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    FewerFiles,
    /// Sorts runs that overlap into one.
    Order,
    /// Splits files that are older than the table's time column or period.
    Periods,
}

#[derive(Debug)]
pub struct Merge {
    pub aim: Aim,
    pub files: RoaringBitmap,
}

/// Files that a merge takes together or not at all.
#[derive(Clone, Debug)]
pub struct Input {
    pub files: Vec<u32>,
    pub rows: u64,
}

/// At most one merge for each period. No two share a file.
pub fn plan(table: &Snapshot, mode: Mode<'_>) -> Vec<Merge> {
    let clock = Clock::of(&table.settings, &table.schema);
    let (mut periods, mut straddling) = (BTreeMap::<_, Vec<u32>>::new(), Vec::new());
    for file in table.live() {
        let period = match clock.map(|clock| (clock, clock.span_of(table, file))) {
            None | Some((_, (None, _))) => None,
            Some((clock, (Some((first, last)), false)))
                if clock.period_of(first) == clock.period_of(last) =>
            {
                Some(clock.period_of(first))
            }
            Some(_) => {
                straddling.push(alone(table, file));
                continue;
            }
        };
        periods.entry(period).or_default().push(file);
    }
    let rule = if matches!(mode, Mode::Thorough) { THOROUGH } else { QUIET };
    let split = rule.first_of(&straddling).map(|files| Merge { aim: Aim::Periods, files });
    if !matches!(mode, Mode::Thorough) && table.live().len() <= HANDFUL_FILES {
        periods.clear();
    }
    let merges = periods.values().rev().filter_map(|files| plan_period(table, files, mode));
    merges.chain(split).collect()
}

fn plan_period(table: &Snapshot, files: &[u32], mode: Mode<'_>) -> Option<Merge> {
    let rule = match mode {
        Mode::Thorough => THOROUGH,
        Mode::Background { first_recent_file, .. } if *files.last()? < first_recent_file => QUIET,
        Mode::Background { .. } => BUSY,
    };
    if let Some(files) = sorted_runs(table, files).and_then(|runs| rule.pick(runs)) {
        return Some(Merge { aim: Aim::Order, files });
    }
    let layout = Layout::new(&table.settings);
    let block_rows = block_rows(layout.segment_rows);
    let file_rows = layout.shape_after(table.rows()).file_rows;
    let up_to = |most_rows: usize| {
        let is_small = |&&number: &&u32| {
            let file = table.file(number);
            let is_settled =
                matches!(mode, Mode::Background { settled, .. } if settled.contains(&file.name));
            file.rows <= most_rows as u64 && file.bytes <= MAX_SMALL_FILE_BYTES && !is_settled
        };
        files.iter().filter(is_small).map(|&file| alone(table, file)).collect()
    };
    let small = up_to((file_rows / 2).min(SMALL_FILE_BLOCKS * block_rows - 1));
    let files = match mode {
        Mode::Thorough => rule.pick(small),
        Mode::Background { .. } => (Rule { least_inputs: LEAST_SMALL_FILES, ..BUSY }.pick(small))
            .or_else(|| rule.pick(up_to(file_rows.min(block_rows) / 2))),
    };
    Some(Merge { aim: Aim::FewerFiles, files: files? })
}

fn alone(table: &Snapshot, file: u32) -> Input {
    Input { files: vec![file], rows: table.file(file).rows }
}

/// The stretches of files in which the first sort key never falls. `None` without a sort key.
fn sorted_runs(table: &Snapshot, files: &[u32]) -> Option<Vec<Input>> {
    /// Bounds of texts are shortened outwards, so neighbours can seem to overlap past this length.
    const COMPARED_BYTES: usize = 32;
    fn start(text: &[u8]) -> &[u8] {
        &text[..text.len().min(COMPARED_BYTES)]
    }
    let column = column_index(&table.schema, table.settings.sort_by.first()?).ok()?;
    let is_continued = |&before: &u32, &after: &u32| {
        let end = table.zone(before, column).0.map(|(_, max)| max);
        match (end, table.zone(after, column).0.map(|(min, _)| min)) {
            (_, None) => true,
            // The two zeros of floats are neighbouring words, and sort as one value.
            (Some(Scalar::Word(end)), Some(Scalar::Word(next))) => {
                end <= next || (end, next) == (0, -1)
            }
            (Some(Scalar::Text(end)), Some(Scalar::Text(next))) => start(end) <= start(next),
            _ => false,
        }
    };
    let run = |files: &[u32]| Input {
        files: files.to_vec(),
        rows: files.iter().map(|&file| table.file(file).rows).sum(),
    };
    Some(files.chunk_by(is_continued).map(run).collect())
}

impl Rule {
    /// The most inputs, from the smallest up, that the rule lets merge.
    pub fn pick(self, mut inputs: Vec<Input>) -> Option<RoaringBitmap> {
        // At least four then fit one merge, so each merge makes progress.
        inputs.retain(|input| {
            input.rows <= self.most_rows / 4 && input.files.len() as u64 <= self.most_files / 4
        });
        inputs.sort_by_key(|input| input.rows);
        let (mut smaller_rows, mut count) = (0_u64, 0);
        for (place, input) in inputs.iter().enumerate() {
            if input.rows <= smaller_rows.saturating_mul(self.most_skew) {
                count = place + 1;
            }
            smaller_rows += input.rows;
        }
        inputs.truncate(count);
        inputs.sort_by_key(|input| input.files.first().copied());
        self.first_of(&inputs).filter(|_| count >= self.least_inputs)
    }

    /// The files of as many of the first inputs as one merge may take, and of at least one.
    fn first_of(self, inputs: &[Input]) -> Option<RoaringBitmap> {
        let (mut files, mut rows) = (RoaringBitmap::new(), 0);
        for input in inputs {
            rows += input.rows;
            if !files.is_empty() && (rows > self.most_rows || files.len() >= self.most_files) {
                break;
            }
            files.extend(&input.files);
        }
        (!files.is_empty()).then_some(files)
    }
}
