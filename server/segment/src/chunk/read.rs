//! Decodes selected rows of a chunk.

use std::sync::Arc;

use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use tamis_vector::{Texts, Values, Vector, lanes::Lane, simd, with_lanes};

use super::{Chunk, Meaning};
use crate::Rows;

/// With this many possible codes per selected row, sorting beats a table over all codes.
const SPARSE_CODES_PER_ROW: u64 = 16;

impl Chunk<'_> {
    pub fn read(&self, rows: &Rows) -> Vector {
        let values = match self.meaning {
            Meaning::Texts(_) => {
                let (used, positions) = self.used_codes(rows);
                self.entries(&used).take(&positions)
            }
            Meaning::Linear { base, step: 1 } => with_lanes!(self.lanes(), |codes| rows
                .map(codes, move |code| base.wrapping_add_unsigned(code.get())))
            .into(),
            Meaning::Linear { base, step } => with_lanes!(self.lanes(), |codes| rows
                .map(codes, move |code| base.wrapping_add_unsigned(code.get().wrapping_mul(step))))
            .into(),
            Meaning::Words(entries) => with_lanes!(self.lanes(), |codes| rows
                .map(codes, move |code| i64::from_le_bytes(entries[code.get() as usize])))
            .into(),
        };
        values.with_nulls(self.nulls(rows))
    }

    /// The distinct values of `rows`, NULL among them, and each row's position in those. `None` if
    /// values repeat too little for that to save work.
    pub fn read_distinct(&self, rows: &Rows) -> Option<(Vector, Vec<u32>)> {
        if !matches!(self.meaning, Meaning::Texts(_)) && self.max_code >= rows.len() as u64 / 2 {
            return None;
        }
        let Some(nulls) = self.nulls(rows) else {
            let (used, positions) = self.used_codes(rows);
            return Some((self.entries(&used), positions));
        };
        // A NULL row's code is no value of the selection, and a function must not be given it.
        let (used, valid_positions) = self.used_codes(&rows.filter(|row| self.is_valid(row)));
        let mut positions = vec![used.len() as u32; rows.len()];
        nulls.valid_indices().zip(valid_positions).for_each(|(at, entry)| positions[at] = entry);
        let in_place: Vec<u32> = (0..used.len() as u32).collect();
        Some((self.entries(&used).spread(&in_place, used.len() + 1), positions))
    }

    /// The length in bytes of each row's text, which needs no text to be read.
    pub fn read_lengths(&self, rows: &Rows) -> Vector {
        let Meaning::Texts(dictionary) = &self.meaning else { return self.read(rows) };
        let lengths =
            with_lanes!(dictionary.lengths, |lengths| with_lanes!(self.lanes(), |codes| {
                rows.map(codes, move |code| lengths[code.get() as usize].get() as i64)
            }));
        Vector::from(lengths).with_nulls(self.nulls(rows))
    }

    /// The ascending positions in `rows` of a least and a greatest value, NULL aside.
    pub fn extremes(&self, rows: &Rows) -> Vec<u32> {
        let codes = with_lanes!(self.lanes(), |codes| rows.map(codes, Lane::get));
        let valid = || (0..codes.len() as u32).filter(|&at| self.is_valid(rows.get(at as usize)));
        let code = |&at: &u32| codes[at as usize];
        let mut positions: Vec<u32> =
            valid().min_by_key(code).into_iter().chain(valid().max_by_key(code)).collect();
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    /// Each entry's digest. A linear chunk has none.
    pub(super) fn dictionary_digests(&self) -> &[[u8; 8]] {
        match &self.meaning {
            Meaning::Linear { .. } => &[],
            Meaning::Words(entries) => entries,
            Meaning::Texts(dictionary) => dictionary.digests,
        }
    }

    /// Prepares for this many rows to be read or hashed.
    pub fn prefetch_for(&self, rows: usize) {
        // With a row for every cache line, nearly all lines will be needed.
        if rows >= self.dictionary_digests().len() / 8 {
            simd::prefetch_all(self.dictionary_digests());
        }
    }

    /// Which rows are NULL, if any is.
    pub fn nulls(&self, rows: &Rows) -> Option<NullBuffer> {
        let validity = self.validity?;
        let valid = match rows {
            Rows::Range(range) => {
                let bytes = Buffer::from(&validity[range.start / 8..range.end.div_ceil(8)]);
                BooleanBuffer::new(bytes, range.start % 8, range.len())
            }
            Rows::List(list) => {
                BooleanBuffer::collect_bool(list.len(), |at| self.is_valid(list[at] as usize))
            }
        };
        Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0)
    }

    /// The codes that `rows` hold, in order, and each row's position among them.
    pub(super) fn used_codes(&self, rows: &Rows) -> (Vec<u32>, Vec<u32>) {
        let mut codes =
            with_lanes!(self.lanes(), |codes| rows.map(codes, |code| code.get() as u32));
        if self.max_code > rows.len() as u64 * SPARSE_CODES_PER_ROW {
            let mut used = codes.clone();
            used.sort_unstable();
            used.dedup();
            codes.iter_mut().for_each(|code| *code = used.partition_point(|u| u < code) as u32);
            return (used, codes);
        }
        let mut is_used = vec![false; self.max_code as usize + 1];
        codes.iter().for_each(|&code| is_used[code as usize] = true);
        let used = simd::select(&is_used, 0, |used| used);
        if used.len() < is_used.len() {
            let mut positions = vec![0; is_used.len()];
            used.iter().zip(0..).for_each(|(&code, position)| positions[code as usize] = position);
            codes.iter_mut().for_each(|code| *code = positions[*code as usize]);
        }
        (used, codes)
    }

    fn entries(&self, codes: &[u32]) -> Vector {
        let Meaning::Texts(dictionary) = &self.meaning else {
            return codes.iter().map(|&code| self.word(code.into())).collect::<Vec<_>>().into();
        };
        let entries = Arc::new(dictionary.read(codes));
        let digests = codes.iter().map(|&code| dictionary.digests[code as usize].get()).collect();
        let texts = Texts { entries, codes: None, digests: Some(digests) };
        Vector { values: Values::Texts(texts), nulls: None }
    }
}
