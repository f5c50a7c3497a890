//! Numbers the distinct values of a column, for its dictionary and its filters.

use std::ops::Range;

use hashbrown::{HashMap, HashTable, hash_table::Entry};
use tamis_vector::{Vector, hash, simd};

pub(crate) struct Distinct<T> {
    pub values: Vec<T>,
    /// Each row's position in `values`.
    pub of_row: Vec<u32>,
}

impl<T: Copy> Distinct<T> {
    /// Renumbers the values. `order` lists their present numbers.
    pub fn in_order(&self, order: impl Iterator<Item = u32>) -> Self {
        let mut ranks = vec![0; self.values.len()];
        let values = order.zip(0..).map(|(number, rank)| {
            ranks[number as usize] = rank;
            self.values[number as usize]
        });
        let values = values.collect();
        Self { values, of_row: simd::gather(&ranks, &self.of_row) }
    }

    /// For each of `ranges`, the numbers of its values other than NULL, in no order.
    pub fn in_each(
        &self,
        column: &Vector,
        ranges: impl Iterator<Item = Range<usize>>,
    ) -> Vec<Vec<u32>> {
        let mut last_seen_in = vec![0u8; self.values.len()];
        let numbers_in = |(rows, range): (Range<usize>, u8)| {
            if column.nulls.is_none() && rows.len() == self.of_row.len() {
                return (0..self.values.len() as u32).collect();
            }
            let (mut numbers, mut found) = (vec![0; rows.len()], 0);
            for number in rows.filter(|&row| !column.is_null(row)).map(|row| self.of_row[row]) {
                numbers[found] = number;
                found += usize::from(last_seen_in[number as usize] != range);
                last_seen_in[number as usize] = range;
            }
            numbers.truncate(found);
            numbers
        };
        ranges.zip(1..).map(numbers_in).collect()
    }
}

/// The words that `codes` stand for. Gives up on reaching a count of them that is not wanted.
pub(crate) fn words(
    codes: &[u64],
    max_code: u64,
    word: impl Fn(u64) -> i64,
    is_wanted: impl Fn(usize) -> bool,
) -> Option<Distinct<i64>> {
    /// Rows between looks at the count.
    const STRIDE_ROWS: usize = 1024;
    if max_code < 2 * codes.len() as u64 {
        let mut is_present = vec![false; max_code as usize + 1];
        codes.iter().for_each(|&code| is_present[code as usize] = true);
        let present = simd::select(&is_present, 0, |is_present| is_present);
        let mut numbers = vec![0; is_present.len()];
        present.iter().zip(0..).for_each(|(&code, number)| numbers[code as usize] = number);
        return is_wanted(present.len()).then(|| Distinct {
            values: present.iter().map(|&code| word(code.into())).collect(),
            of_row: codes.iter().map(|&code| numbers[code as usize]).collect(),
        });
    }
    let mut numbers: HashMap<u64, u32> = HashMap::with_capacity(codes.len());
    let (mut values, mut of_row) = (Vec::new(), Vec::with_capacity(codes.len()));
    for stride in codes.chunks(STRIDE_ROWS) {
        of_row.extend(stride.iter().map(|&code| {
            *numbers.entry(code).or_insert_with(|| {
                values.push(word(code));
                values.len() as u32 - 1
            })
        }));
        if !is_wanted(values.len()) {
            return None;
        }
    }
    Some(Distinct { values, of_row })
}

/// The texts in order, each with its digest. A NULL row counts as the empty text.
pub(crate) fn sorted_texts<'a>(texts: &[Option<&'a [u8]>]) -> Distinct<(&'a [u8], u64)> {
    let text = |row: usize| texts[row].unwrap_or_default();
    // All are hashed before any is looked up, so that the texts are read in one sweep.
    let mut runs: Vec<(u32, u64)> = Vec::new();
    for row in (0..texts.len()).filter(|&row| row == 0 || text(row) != text(row - 1)) {
        runs.push((row as u32, hash::digest(text(row))));
    }
    let mut values: Vec<(&[u8], u64)> = Vec::with_capacity(runs.len());
    let mut table: HashTable<u32> = HashTable::with_capacity(runs.len());
    let mut of_row = Vec::with_capacity(texts.len());
    let mut number = 0;
    for (row, digest) in runs {
        of_row.resize(row as usize, number);
        let text = text(row as usize);
        let same = |&number: &u32| values[number as usize].0 == text;
        number = match table.entry(digest, same, |&number| values[number as usize].1) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                values.push((text, digest));
                *entry.insert(values.len() as u32 - 1).get()
            }
        };
    }
    of_row.resize(texts.len(), number);
    let order = order_of(values.len(), |number| values[number as usize].0);
    Distinct { values, of_row }.in_order(order.into_iter().map(|(_, number)| number))
}

/// Sorts distinct texts by a few bytes at a time, held as a number, so that comparing reads no text.
fn order_of<'a>(count: usize, text: impl Fn(u32) -> &'a [u8]) -> Vec<(u64, u32)> {
    /// The last byte of a key tells a text that ends from one that goes on with zeros.
    const KEY_BYTES: usize = 7;
    /// So few texts are compared whole.
    const FEW: usize = 4;
    let key = |rest: &[u8]| match rest.first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes) | 0xff,
        None => {
            let mut bytes = [0, 0, 0, 0, 0, 0, 0, rest.len() as u8];
            bytes[..rest.len()].copy_from_slice(rest);
            u64::from_be_bytes(bytes)
        }
    };
    let mut order: Vec<(u64, u32)> = (0..count as u32).map(|number| (0, number)).collect();
    let mut unsorted = vec![(0..count, 0)];
    while let Some((range, depth)) = unsorted.pop() {
        let (mut start, part) = (range.start, &mut order[range]);
        if part.len() <= FEW {
            part.sort_unstable_by_key(|(_, number)| &text(*number)[depth..]);
            continue;
        }
        part.iter_mut().for_each(|item| item.0 = key(&text(item.1)[depth..]));
        part.sort_unstable_by_key(|(key, _)| *key);
        for tied in part.chunk_by(|a, b| a.0 == b.0) {
            if tied.len() > 1 {
                unsorted.push((start..start + tied.len(), depth + KEY_BYTES));
            }
            start += tied.len();
        }
    }
    order
}
