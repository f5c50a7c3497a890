//! `regexp_replace(text, '^…(…)….*$', '\1')`, which is how SQL takes a part out of the start of a text.
//!
//! Only a prefix of the text decides the result, and a dictionary is sorted. So the pattern is
//! matched once for each run of entries that share that prefix.

use std::collections::HashSet;

use regex_automata::{
    Anchored, Input,
    dfa::{Automaton, StartKind, dense},
    meta::Regex,
    nfa::thompson::{self, WhichCaptures},
    util::{primitives::StateID, start},
};
use regex_syntax::hir::{Hir, HirKind, Look};
use tamis_vector::{Strings, Texts, Values, Vector, hash, simd};

use crate::{Control, Result};

/// A larger automaton takes longer to build than it is likely to save.
const MOST_AUTOMATON_BYTES: usize = 256 << 10;
/// Matches between looks at the deadline.
const CHECKED_MATCHES: usize = 64;

pub struct Extraction {
    /// The pattern without its `.*$`.
    head: Regex,
    group: usize,
    automaton: dense::DFA<Vec<u32>>,
    start: StateID,
    /// For each state, whether no further byte can change the match.
    is_settled: Vec<bool>,
}

impl Extraction {
    /// `None` for any other kind of pattern or replacement.
    pub(super) fn new(pattern: &str, replacement: &str) -> Option<Self> {
        let [b'\\', digit @ b'1'..=b'9'] = replacement.as_bytes() else { return None };
        let HirKind::Concat(parts) = regex_syntax::parse(pattern).ok()?.into_kind() else {
            return None;
        };
        let [first, head @ .., tail, last] = &parts[..] else { return None };
        let head = Hir::concat(head.to_vec());
        let is_extraction = *first == Hir::look(Look::Start)
            && head.properties().look_set().is_empty()
            && *tail == regex_syntax::parse(".*").ok()?
            && *last == Hir::look(Look::End);
        if !is_extraction {
            return None;
        }
        let limit = Some(MOST_AUTOMATON_BYTES);
        let config = thompson::Config::new().which_captures(WhichCaptures::None);
        let steps = thompson::Compiler::new()
            .configure(config.nfa_size_limit(limit))
            .build_from_hir(&head)
            .ok()?;
        let config = dense::Config::new().start_kind(StartKind::Anchored);
        let automaton = dense::Builder::new()
            .configure(config.dfa_size_limit(limit).determinize_size_limit(limit))
            .build_from_nfa(&steps)
            .ok()?;
        let start = automaton.start_state(&start::Config::new().anchored(Anchored::Yes)).ok()?;
        Some(Self {
            head: Regex::builder().build_from_hir(&head).ok()?,
            group: usize::from(digit - b'0'),
            is_settled: settled_states(&automaton, start),
            automaton,
            start,
        })
    }

    /// How many bytes of `text` decide the match, unless what follows it could.
    fn deciding_bytes(&self, text: &[u8]) -> Option<usize> {
        let mut state = self.start;
        let last = text.iter().position(|&byte| {
            state = self.automaton.next_state(state, byte);
            self.is_settled[state.as_usize() >> self.automaton.stride2()]
        })?;
        Some(last + 1)
    }

    /// `None` if a text has several lines, where `.*` stops short.
    pub fn of(&self, texts: &Vector, control: &Control) -> Result<Option<Vector>> {
        let Values::Texts(Texts { entries, codes: of_row, .. }) = &texts.values else {
            return Ok(None);
        };
        if memchr::memchr(b'\n', entries.data()).is_some() {
            return Ok(None);
        }
        let (mut results, mut codes) = (Strings::default(), Vec::with_capacity(entries.len()));
        let (mut captures, mut decided_by) = (self.head.create_captures(), None::<&[u8]>);
        for text in entries.iter() {
            if decided_by.is_none_or(|prefix| !text.starts_with(prefix)) {
                if results.len().is_multiple_of(CHECKED_MATCHES) {
                    control.check()?;
                }
                self.head.search_captures(&Input::new(text).anchored(Anchored::Yes), &mut captures);
                decided_by = None;
                if captures.is_match() {
                    decided_by = self.deciding_bytes(text).map(|bytes| &text[..bytes]);
                    results.push(captures.get_group(self.group).map_or(&[], |span| &text[span]));
                } else {
                    results.push(text);
                }
            }
            codes.push(results.len() as u32 - 1);
        }
        let codes = of_row.as_ref().map_or(codes.clone(), |of_row| simd::gather(&codes, of_row));
        let digests = Some(results.iter().map(hash::digest).collect());
        let results = Texts { entries: results.into(), codes: Some(codes.into()), digests };
        Ok(Some(Vector { values: Values::Texts(results), nulls: texts.nulls.clone() }))
    }
}

/// The automaton reports a match one byte late, so a state is settled if all that follow it are last.
fn settled_states(automaton: &dense::DFA<Vec<u32>>, start: StateID) -> Vec<bool> {
    let after = |state| (0..=u8::MAX).map(move |byte| automaton.next_state(state, byte));
    let (mut states, mut unvisited) = (HashSet::from([start]), vec![start]);
    while let Some(state) = unvisited.pop() {
        unvisited.extend(after(state).filter(|&next| states.insert(next)));
    }
    let is_last = |&state: &StateID| {
        !automaton.is_match_state(automaton.next_eoi_state(state))
            && after(state).all(|next| automaton.is_dead_state(next))
    };
    let last: HashSet<StateID> = states.iter().copied().filter(is_last).collect();
    let position = |state: StateID| state.as_usize() >> automaton.stride2();
    let mut is_settled = vec![false; states.iter().copied().map(position).max().unwrap_or(0) + 1];
    for &state in &states {
        is_settled[position(state)] = after(state).all(|next| last.contains(&next));
    }
    is_settled
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

    use super::*;

    #[test]
    fn it_agrees_with_replacing_each_text() {
        let mut rng = StdRng::seed_from_u64(1);
        let mut text = |_| -> String {
            (0..rng.random_range(0..8))
                .map(|_| ['a', 'b', '/', 'é'].choose(&mut rng).unwrap())
                .collect()
        };
        let mut texts: Vec<String> = (0..3000).map(&mut text).collect();
        texts.sort();
        let vector = Vector::from(texts.iter().collect::<Strings>());
        let heads = [
            "([^/]+)/",
            "(?:ab)?(a*)",
            "(a|ab)(?:b/)?",
            "(.*)/",
            "(.*?)/",
            "b(a)?",
            "(.{2})",
            "(a+?)",
            "((?:a+)?)",
            "((?:a{2})?)",
        ];
        for pattern in heads.map(|head| format!("^{head}.*$")) {
            let extraction = Extraction::new(&pattern, r"\1").unwrap();
            let found = extraction.of(&vector, &Control::new(Duration::MAX)).unwrap().unwrap();
            let plain = regex::Regex::new(&pattern).unwrap();
            for (row, text) in texts.iter().enumerate() {
                assert_eq!(
                    found.text(row),
                    plain.replace(text, "${1}").as_bytes(),
                    "{pattern} on {text}"
                );
            }
        }
        for pattern in [r"^(a)\b.*$", r"^((?:\w{1000}){1000}).*$"] {
            assert!(Extraction::new(pattern, r"\1").is_none(), "{pattern}");
        }
    }
}
