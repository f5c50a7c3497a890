//! Tests a chunk's rows on their codes.

use std::ops::Range;

use tamis_vector::{
    Needle, Scalar, Test, ValueSet, lanes::Lane, list, partition_point, simd, with_lanes,
};

use super::{Chunk, Meaning, codes, search::Search};
use crate::Rows;

/// Wide enough for one past the largest code.
type Codes = Range<u128>;

impl Chunk<'_> {
    /// The rows among `rows` that pass.
    pub fn filter(&self, test: &Test, rows: &Rows) -> Rows {
        let passed = match (test, self.range_of(test)) {
            (_, Some((codes, inside))) => self.within(codes, inside, rows),
            (Test::Null, _) if self.validity.is_none() => return Rows::NONE,
            (Test::Null, _) => return rows.filter(|row| !self.is_valid(row)),
            (Test::In(set), _) => self.among(set, true, rows),
            (Test::NotIn(set), _) => self.among(set, false, rows),
            (Test::Contains { needle, truth }, _) => self.containing(needle, *truth, rows),
            (Test::HasAny(set), _) => self.having_any(set, rows),
            (Test::NotNull | Test::Words { .. } | Test::Texts { .. }, _) => rows.clone(),
        };
        if self.validity.is_none() { passed } else { passed.filter(|row| self.is_valid(row)) }
    }

    /// The test as a range of codes, and whether the rows inside it are those that pass.
    fn range_of(&self, test: &Test) -> Option<(Codes, bool)> {
        let only = |set: &ValueSet| {
            set.iter().next().filter(|_| set.len() == 1).map(|value| self.equal_codes(value))
        };
        match test {
            Test::Words { low, high } => Some((self.word_codes(*low, *high), true)),
            Test::Texts { low, high } => Some((self.text_codes(low, high.as_deref()), true)),
            Test::In(set) => Some((only(set)?, true)),
            Test::NotIn(set) => Some((only(set)?, false)),
            _ => None,
        }
    }

    /// A guess at the share of rows that a test leaves for later ones, were all codes equally common.
    pub fn expected_share(&self, test: &Test) -> f32 {
        if let codes::Codes::Sparse(sparse) = &self.codes
            && let Some((codes, inside)) = self.range_of(test)
        {
            let passes_most = codes.contains(&sparse.common.into()) == inside;
            return if passes_most { 1.0 } else { sparse.exceptions as f32 / sparse.rows as f32 };
        }
        let share = |codes: f32| codes / (self.max_code as f32 + 1.0);
        match test {
            // A binary search costs nothing, and leaves a range.
            Test::Words { .. } | Test::Texts { .. } if self.sorted => 0.0,
            Test::Words { low, high } => {
                let codes = self.word_codes(*low, *high);
                share(codes.end.saturating_sub(codes.start) as f32)
            }
            Test::In(set) => share(set.len() as f32),
            Test::NotIn(_) | Test::NotNull => 0.9,
            _ => 0.5,
        }
    }

    /// For each code, `listed` if it is among `codes`, and the opposite if not.
    pub(super) fn marks(&self, codes: &[u32], listed: bool) -> Vec<bool> {
        let mut marks = vec![!listed; self.max_code as usize + 1];
        codes.iter().for_each(|&code| marks[code as usize] = listed);
        marks
    }

    fn containing(&self, needle: &Needle, truth: bool, rows: &Rows) -> Rows {
        /// One entry alone takes about as long to search as this many in a sweep.
        const LONE_COST: usize = 3;
        let Meaning::Texts(dictionary) = &self.meaning else { return Rows::NONE };
        let search = Search::new(dictionary, needle);
        let is_dense = rows.len() > LONE_COST * dictionary.len() / 2;
        let used = (!is_dense).then(|| self.used_codes(rows).0);
        let found = match used.filter(|used| used.len() * LONE_COST < dictionary.len()) {
            Some(used) => search.among(used),
            None => search.everywhere(),
        };
        if truth {
            self.rows_with_codes(&found, rows)
        } else {
            self.codes.marked(&self.marks(&found, false), rows)
        }
    }

    fn having_any(&self, set: &ValueSet, rows: &Rows) -> Rows {
        let Meaning::Texts(dictionary) = &self.meaning else { return Rows::NONE };
        let mut codes = self.used_codes(rows).0;
        let lists = dictionary.read(&codes);
        let mut lists = lists.iter().map(list::items);
        codes.retain(|_| lists.next().into_iter().flatten().flatten().any(|it| set.contains(it)));
        self.rows_with_codes(&codes, rows)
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
                0..u128::from(dictionary.lengths.get(0) == 0)
            }
            (Scalar::Text(text), Meaning::Texts(dictionary)) => {
                let code = dictionary.lower_bound(text);
                let found = code < dictionary.digests.len()
                    && dictionary.read(&[code as u32]).get(0) == text;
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
            let code = |offset: usize| self.lanes().get(range.start + offset);
            let start = partition_point(range.len(), |offset| code(offset) < low);
            return rows.slice(start..partition_point(range.len(), |offset| code(offset) <= high));
        }
        self.codes.between(low, high, inside, rows)
    }

    /// The rows whose value is in `set`, or else those whose value is not.
    fn among(&self, set: &ValueSet, inside: bool, rows: &Rows) -> Rows {
        if self.max_code < rows.len() as u64 {
            let codes: Vec<u64> = (0..=self.max_code).collect();
            return self.codes.marked(&self.marks(&self.members(set, &codes), inside), rows);
        }
        let members = rows.take(
            &self.members(set, &with_lanes!(self.lanes(), |lanes| rows.map(lanes, Lane::get))),
        );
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
            let texts = dictionary.read(&simd::map(&members, |at| codes[at as usize] as u32));
            let mut texts = texts.iter();
            members.retain(|_| texts.next().is_some_and(|text| set.contains(Scalar::Text(text))));
        }
        members
    }
}
