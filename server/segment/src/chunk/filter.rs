//! Tests a chunk's rows on their codes.

use std::ops::Range;

use tamis_vector::{Scalar, Test, ValueSet, lanes::Lane, partition_point, simd, with_lanes};

use super::{Chunk, Meaning};
use crate::Rows;

/// Wide enough for one past the largest code.
type Codes = Range<u128>;

impl Chunk<'_> {
    /// The rows among `rows` that pass.
    pub fn filter(&self, test: &Test, rows: &Rows) -> Rows {
        let passed = match test {
            Test::Null if self.validity.is_none() => return Rows::NONE,
            Test::Null => return rows.filter(|row| !self.is_valid(row)),
            Test::NotNull => rows.clone(),
            Test::Words { low, high } => self.within(self.word_codes(*low, *high), true, rows),
            Test::Texts { low, high } => {
                self.within(self.text_codes(low, high.as_deref()), true, rows)
            }
            Test::In(set) => self.among(set, true, rows),
            Test::NotIn(set) => self.among(set, false, rows),
        };
        if self.validity.is_none() { passed } else { passed.filter(|row| self.is_valid(row)) }
    }

    /// A guess at the share of rows that a test leaves for later ones, were all codes equally common.
    pub fn expected_share(&self, test: &Test) -> f32 {
        let share = |codes: f32| codes / (self.max_code as f32 + 1.0);
        match test {
            // A binary search costs nothing, and leaves a range.
            Test::Words { .. } | Test::Texts { .. } if self.sorted => 0.0,
            Test::Words { low, high } => {
                let codes = self.word_codes(*low, *high);
                share(codes.end.saturating_sub(codes.start) as f32)
            }
            Test::In(set) => share(set.len() as f32),
            Test::Texts { .. } | Test::Null => 0.5,
            Test::NotIn(_) | Test::NotNull => 0.9,
        }
    }

    fn code_count(&self) -> u128 {
        u128::from(self.max_code) + 1
    }

    fn word_codes(&self, low: i64, high: i64) -> Codes {
        let first_from = |word: i128| match &self.meaning {
            Meaning::Linear { base, step } => {
                let distance = u128::try_from(word - i128::from(*base)).unwrap_or(0);
                distance.div_ceil((*step).into()).min(self.code_count())
            }
            _ => partition_point(self.code_count() as usize, |code| {
                i128::from(self.word(code as u64)) < word
            }) as u128,
        };
        first_from(low.into())..first_from(i128::from(high) + 1)
    }

    fn text_codes(&self, low: &[u8], high: Option<&[u8]>) -> Codes {
        let Meaning::Texts(dictionary) = &self.meaning else { return 0..0 };
        let end = high.map_or(self.code_count(), |high| dictionary.lower_bound(high) as u128);
        dictionary.lower_bound(low) as u128..end
    }

    fn equal_codes(&self, value: Scalar<'_>) -> Codes {
        match (value, &self.meaning) {
            (Scalar::Word(word), _) => self.word_codes(word, word),
            (Scalar::Text([]), Meaning::Texts(dictionary)) => {
                0..u128::from(dictionary.is_empty_string(0))
            }
            (Scalar::Text(text), Meaning::Texts(dictionary)) => {
                let code = dictionary.lower_bound(text);
                let found = code < dictionary.digests.len()
                    && dictionary.read([code].into_iter()).get(0) == text;
                code as u128..code as u128 + u128::from(found)
            }
            (Scalar::Text(_), _) => 0..0,
        }
    }

    /// The rows whose code is inside `codes`, or else those whose code is outside.
    fn within(&self, codes: Codes, inside: bool, rows: &Rows) -> Rows {
        let everything = codes == (0..self.code_count());
        if codes.is_empty() || everything {
            return if everything == inside { rows.clone() } else { Rows::NONE };
        }
        let (low, high) = (codes.start as u64, (codes.end - 1) as u64);
        if let (true, true, Rows::Range(range)) = (self.sorted, inside, rows) {
            let code = |offset: usize| self.codes.get(range.start + offset);
            let start = partition_point(range.len(), |offset| code(offset) < low);
            return rows.slice(start..partition_point(range.len(), |offset| code(offset) <= high));
        }
        with_lanes!(self.codes, |lanes| rows.select(lanes, move |code| {
            ((code.narrow() >= code.sibling(low)) & (code.narrow() <= code.sibling(high))) == inside
        }))
    }

    /// The rows whose value is in `set`, or else those whose value is not.
    fn among(&self, set: &ValueSet, inside: bool, rows: &Rows) -> Rows {
        if let (1, Some(value)) = (set.len(), set.iter().next()) {
            return self.within(self.equal_codes(value), inside, rows);
        }
        if self.max_code < rows.len() as u64 {
            let mut passes = vec![!inside; self.max_code as usize + 1];
            let codes: Vec<u64> = (0..=self.max_code).collect();
            self.members(set, &codes).into_iter().for_each(|code| passes[code as usize] = inside);
            return with_lanes!(self.codes, |lanes| rows
                .select(lanes, |code| passes[code.get() as usize]));
        }
        let members = rows
            .take(&self.members(set, &with_lanes!(self.codes, |lanes| rows.map(lanes, Lane::get))));
        if inside { members } else { rows.without(&members) }
    }

    /// The positions of the codes whose value is in `set`.
    fn members(&self, set: &ValueSet, codes: &[u64]) -> Vec<u32> {
        // All digests are fetched before any is tested, so that their cache misses overlap.
        let digests = match self.dictionary_digests() {
            [] => simd::map(codes, |code| self.word(code) as u64),
            digests => simd::map(codes, |code| digests[code as usize].get()),
        };
        let mut members = set.positions_of(&digests);
        if let Meaning::Texts(dictionary) = &self.meaning {
            let texts = dictionary.read(members.iter().map(|&at| codes[at as usize] as usize));
            let mut texts = texts.iter();
            members.retain(|_| texts.next().is_some_and(|text| set.contains(Scalar::Text(text))));
        }
        members
    }
}
