//! What the start of a LIKE pattern says about the texts that match it.

use tamis_vector::{Predicate, Strings, word};

use super::{combine::Junction, subject::Subject};

pub(super) enum Prefix {
    /// No wildcard: only this text matches.
    Only(Vec<u8>),
    /// Every text that starts like this matches.
    Whole(Vec<u8>),
    /// Some of the texts that start like this match.
    Partial(Vec<u8>),
}

impl Prefix {
    pub fn of_like(mut pattern: &[u8]) -> Self {
        let mut prefix = Vec::new();
        loop {
            pattern = match pattern {
                [] => return Self::Only(prefix),
                [b'%', rest @ ..] if rest.iter().all(|&byte| byte == b'%') => {
                    return Self::Whole(prefix);
                }
                [b'%' | b'_', ..] | [b'\\'] => return Self::Partial(prefix),
                [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                    prefix.push(*byte);
                    rest
                }
            };
        }
    }

    /// Holds for the texts that match, or for those that don't. If partial, it holds for more.
    pub fn cover(self, subject: &Subject, matching: bool) -> Predicate {
        match self {
            Self::Only(text) => subject.among(&[text].iter().collect::<Strings>().into(), matching),
            Self::Partial(prefix) if prefix.is_empty() || !matching => Predicate::ALWAYS,
            Self::Whole(prefix) | Self::Partial(prefix) => match word::after_prefix(&prefix) {
                end if matching => subject.texts(prefix, end),
                end => {
                    let after = end.map(|end| subject.texts(end, None));
                    Junction::Any
                        .of(after.into_iter().chain([subject.texts(Vec::new(), Some(prefix))]))
                }
            },
        }
    }
}
