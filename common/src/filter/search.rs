//! The text that a LIKE pattern searches for, which segments can find without decoding.

use std::sync::Arc;

use tamis_vector::{Needle, Predicate, Test};

use super::{condition::Cover, subject::Subject};

/// Searching for fewer bytes rules out too little to precede the full match.
const MIN_NARROWING_BYTES: usize = 2;

/// Holds for the texts that match `pattern`, or for those that don't.
pub(super) fn cover(subject: &Subject, pattern: &[u8], ignores_case: bool, truth: bool) -> Cover {
    // Unicode also folds other letters to K and S.
    let is_plain = |byte: u8| !ignores_case || (byte.is_ascii() && !b"kKsS".contains(&byte));
    let (mut pieces, mut bytes) = (vec![Vec::new()], pattern.iter().copied());
    while let Some(byte) = bytes.next() {
        let literal = match byte {
            b'%' | b'_' => None,
            b'\\' => bytes.next(),
            _ => Some(byte),
        };
        match (literal.filter(|&byte| is_plain(byte)), pieces.last_mut()) {
            (Some(byte), Some(piece)) => piece.push(byte),
            _ => pieces.push(Vec::new()),
        }
    }
    // A range of codes has settled the start of the text already, unless case is ignored.
    let searched = &pieces[usize::from(!ignores_case)..];
    let longest = searched.iter().max_by_key(|piece| piece.len()).map_or(&[][..], Vec::as_slice);
    let is_exact = matches!(&pieces[..], [before, _, after] if before.is_empty() && after.is_empty())
        && matches!(pattern, [b'%', .., b'%'])
        && (1..=Needle::MAX_BYTES).contains(&longest.len());
    let predicate = if is_exact || (truth && longest.len() >= MIN_NARROWING_BYTES) {
        let needle = Needle::new(&longest[..longest.len().min(Needle::MAX_BYTES)], ignores_case);
        subject.test(Test::Contains { needle: Arc::new(needle), truth })
    } else {
        Predicate::ALWAYS
    };
    Cover { predicate, is_exact }
}
