//! A search for a short text that advances by several bytes at once, so that it can run on
//! compressed symbols without decoding them (shift-or; Baeza-Yates and Gonnet, 1992).
//!
//! From the top bit down, a state has a 0 for each prefix of the needle that the text so far ends
//! in. A match then travels on downwards. A *step* has the same form, with its length in the low bits.

/// The bits that a shift takes its count from.
const COUNT_BITS: usize = 6;
/// The most bytes in a step.
const STEP_BYTES: usize = 8;

#[derive(Debug)]
pub struct Needle {
    /// For each byte, a 1 at the positions of the needle that it does not fit.
    misfits: [u64; 256],
    /// Where a match is after the step that completes it.
    matched: u64,
}

impl Needle {
    pub const MAX_BYTES: usize = u64::BITS as usize - COUNT_BITS - STEP_BYTES + 1;
    /// The state before any text.
    pub const START: u64 = u64::MAX;

    /// `text` has 1 to [`Self::MAX_BYTES`] bytes. Case can be ignored for ASCII letters only.
    pub fn new(text: &[u8], ignores_case: bool) -> Self {
        let mut misfits = [!(u64::MAX >> text.len()); 256];
        for (position, &byte) in text.iter().enumerate() {
            let folded = [byte.to_ascii_lowercase(), byte.to_ascii_uppercase()];
            for byte in if ignores_case { folded } else { [byte; 2] } {
                misfits[usize::from(byte)] &= !(1 << (63 - position));
            }
        }
        Self { misfits, matched: 0xff << (u64::BITS as usize + 1 - STEP_BYTES - text.len()) }
    }

    /// The step over at most eight bytes.
    pub fn step(&self, bytes: &[u8]) -> u64 {
        bytes.iter().fold(0, |step, &byte| step >> 1 | self.misfits[usize::from(byte)])
            | bytes.len() as u64
    }

    #[inline(always)]
    pub fn advance(state: u64, step: u64) -> u64 {
        state.wrapping_shr(step as u32) | step
    }

    /// Whether any of the states that were ANDed into `states` holds a match.
    #[inline(always)]
    pub fn is_found(&self, states: u64) -> bool {
        !states & self.matched != 0
    }

    pub fn is_in(&self, text: &[u8]) -> bool {
        let mut state = Self::START;
        text.iter().any(|&byte| {
            state = Self::advance(state, self.step(&[byte]));
            self.is_found(state)
        })
    }
}
