//! Finds the entries of a dictionary that contain a needle, without decompressing them.
//!
//! The entries must be UTF-8. It has no byte 255, so a 255 in the data always escapes the next byte.

use std::{array, ops::Range};

use fsst::ESCAPE_CODE;
use tamis_vector::{Needle, partition_point, vectorised};

use super::dictionary::TextDictionary;

/// Each step waits for the one before, so this many parts of the data are searched side by side.
const PARTS: usize = 4;
/// A match is first placed to within this many codes.
const STRETCH: usize = 64;
/// Added to a byte that stands for itself.
const ESCAPED: u16 = 256;

pub(super) struct Search<'a> {
    dictionary: &'a TextDictionary<'a>,
    needle: &'a Needle,
    /// By code, and then by escaped byte.
    steps: [u64; 512],
}

#[inline(always)]
fn step_number(before: u8, code: u8) -> u16 {
    u16::from(code) | (u16::from(before == ESCAPE_CODE) * ESCAPED)
}

impl<'a> Search<'a> {
    pub fn new(dictionary: &'a TextDictionary<'a>, needle: &'a Needle) -> Self {
        let mut steps = array::from_fn(|number| needle.step(&[number as u8]));
        if dictionary.symbols().len() > 0 {
            steps
                .iter_mut()
                .zip(dictionary.symbols())
                .for_each(|(s, bytes)| *s = needle.step(bytes));
            steps[usize::from(ESCAPE_CODE)] = needle.step(&[]);
        }
        Self { dictionary, needle, steps }
    }

    /// Those of `codes` whose entry has the needle.
    pub fn among(&self, mut codes: Vec<u32>) -> Vec<u32> {
        let entries = |&code: &u32| self.dictionary.stored(code as usize..code as usize + 1);
        // Locating all entries first lets their cache misses overlap.
        let entries: Vec<&[u8]> = codes.iter().map(entries).collect();
        let mut position = 0;
        codes.retain(|_| {
            entries.get(position + 8).inspect(|next| tamis_vector::simd::prefetch(next, 0));
            position += 1;
            self.is_in(entries[position - 1])
        });
        codes
    }

    fn is_in(&self, stored: &[u8]) -> bool {
        let (mut state, mut states, mut before) = (Needle::START, Needle::START, 0);
        for &code in stored {
            state = Needle::advance(state, self.steps[usize::from(step_number(before, code))]);
            states &= state;
            before = code;
        }
        self.needle.is_found(states)
    }

    /// The codes of all entries that have the needle, in order.
    pub fn everywhere(&self) -> Vec<u32> {
        let (dictionary, mut suspects) = (self.dictionary, self.suspects());
        suspects.sort_unstable_by_key(|bytes| bytes.start);
        let (mut codes, mut next) = (Vec::new(), 0);
        for bytes in suspects {
            let is_before = |code: usize| dictionary.offset(code + 1) <= bytes.start;
            if next < dictionary.len() && is_before(next) {
                next = partition_point(dictionary.len(), is_before);
            }
            while next < dictionary.len() && dictionary.offset(next) < bytes.end {
                codes.push(next as u32);
                next += 1;
            }
        }
        self.among(codes)
    }

    /// Ranges of the data, one of which overlaps each entry that has the needle.
    fn suspects(&self) -> Vec<Range<usize>> {
        let data = self.dictionary.data;
        let part_codes = data.len().saturating_sub(1) / (PARTS * STRETCH) * STRETCH;
        // The first code, matches that straddle two parts, and what the parts leave over.
        let seams = (0..PARTS).map(|part| part * part_codes..part * part_codes + 1);
        let mut suspects: Vec<_> = seams.collect();
        suspects.push(PARTS * part_codes..data.len());
        let found = &mut suspects;
        vectorised! {
            let mut state = [Needle::START; PARTS];
            let mut numbers = [[0u16; STRETCH]; PARTS];
            for first in (1..=part_codes).step_by(STRETCH) {
                let start = |part: usize| part * part_codes + first;
                for (part, numbers) in numbers.iter_mut().enumerate() {
                    let codes = &data[start(part) - 1..][..=STRETCH];
                    for (at, number) in numbers.iter_mut().enumerate() {
                        *number = step_number(codes[at], codes[at + 1]);
                    }
                }
                let states = self.advance(&mut state, &numbers);
                for part in (0..PARTS).filter(|&part| self.needle.is_found(states[part])) {
                    found.push(start(part)..start(part) + STRETCH);
                }
            }
        }
        suspects
    }

    /// Takes each part through a stretch, and returns the AND of its states.
    #[inline(always)]
    fn advance(&self, state: &mut [u64; PARTS], numbers: &[[u16; STRETCH]; PARTS]) -> [u64; PARTS] {
        let mut states = [Needle::START; PARTS];
        for at in 0..STRETCH {
            for ((state, states), numbers) in state.iter_mut().zip(&mut states).zip(numbers) {
                *state = Needle::advance(*state, self.steps[usize::from(numbers[at]) % 512]);
                *states &= *state;
            }
        }
        states
    }
}
