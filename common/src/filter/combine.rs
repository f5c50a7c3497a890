//! AND and OR of predicates: flat, with one range or set for each column, and cheap parts first.

use std::collections::BTreeMap;

use tamis_vector::{Predicate, Scalar, Test, ValueSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Junction {
    All,
    Any,
}

impl Junction {
    pub fn of(self, parts: impl IntoIterator<Item = Predicate>) -> Predicate {
        let is_all = self == Self::All;
        let mut flat = Vec::new();
        for part in parts {
            match part {
                Predicate::All(inner) if is_all => flat.extend(inner),
                Predicate::Any(inner) if !is_all => flat.extend(inner),
                // NEVER decides an AND, and ALWAYS an OR.
                Predicate::All(ref inner) | Predicate::Any(ref inner) if inner.is_empty() => {
                    return part;
                }
                _ => flat.push(part),
            }
        }
        let (mut parts, mut sets) = (Vec::new(), BTreeMap::<usize, Vec<ValueSet>>::new());
        for part in flat {
            match (self, part) {
                (Self::Any, Predicate::Column { column, test: Test::In(set) })
                | (Self::All, Predicate::Column { column, test: Test::NotIn(set) }) => {
                    sets.entry(column).or_default().push(set);
                }
                (Self::All, Predicate::Column { column, test }) => {
                    if !narrow(&mut parts, column, test) {
                        return Predicate::NEVER;
                    }
                }
                (_, other) => parts.push(other),
            }
        }
        parts.extend(sets.into_iter().map(|(column, sets)| {
            let test = if is_all { Test::NotIn(union(sets)) } else { Test::In(union(sets)) };
            Predicate::Column { column, test }
        }));
        // The sort is stable, so an opaque part still guards those written after it.
        parts.sort_by_key(cost);
        match <[Predicate; 1]>::try_from(parts) {
            Ok([only]) => only,
            Err(parts) if is_all => Predicate::All(parts),
            Err(parts) => Predicate::Any(parts),
        }
    }
}

/// Adds a test to the parts of an AND. False if that leaves a range with nothing in it.
fn narrow(parts: &mut Vec<Predicate>, column: usize, test: Test) -> bool {
    for part in parts.iter_mut() {
        let Predicate::Column { column: known_column, test: known } = part else { continue };
        match (known, &test) {
            _ if *known_column != column => {}
            (Test::Words { low, high }, Test::Words { low: new_low, high: new_high }) => {
                (*low, *high) = (*new_low.max(low), *new_high.min(high));
                return low <= high;
            }
            (Test::Texts { low, high }, Test::Texts { low: new_low, high: new_high }) => {
                *low = new_low.max(low).clone();
                *high = high.iter().chain(new_high).min().cloned();
                return high.as_ref().is_none_or(|high| *low < *high);
            }
            _ => {}
        }
    }
    parts.push(Predicate::Column { column, test });
    true
}

fn union(sets: Vec<ValueSet>) -> ValueSet {
    let sets = match <[ValueSet; 1]>::try_from(sets) {
        Ok([only]) => return only,
        Err(sets) => sets,
    };
    let (mut words, mut texts) = (Vec::new(), Vec::new());
    for value in sets.iter().flat_map(ValueSet::iter) {
        match value {
            Scalar::Word(word) => words.push(word),
            Scalar::Text(text) => texts.push(text),
        }
    }
    if texts.is_empty() { ValueSet::of_words(words) } else { ValueSet::of_texts(texts) }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cost {
    WordRange,
    WordSet,
    Texts,
    Nested,
    Search,
    Opaque,
}

fn cost(predicate: &Predicate) -> Cost {
    match predicate {
        Predicate::Column { test, .. } => match test {
            Test::Null | Test::NotNull | Test::Words { .. } => Cost::WordRange,
            Test::In(set) | Test::NotIn(set) => match set.iter().next() {
                Some(Scalar::Text(_)) => Cost::Texts,
                _ => Cost::WordSet,
            },
            Test::Texts { .. } => Cost::Texts,
            Test::Contains { .. } | Test::HasAny(_) => Cost::Search,
        },
        _ if predicate.is_costly() => Cost::Opaque,
        _ => Cost::Nested,
    }
}
