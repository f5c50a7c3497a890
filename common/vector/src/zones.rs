//! Min/max statistics of one column over many zones (files, blocks or segments), and what they
//! say about a predicate. Zones are judged 64 at a time, as the bits of a mask.

use std::ops::Range;

use crate::{
    Kind, Predicate, Result, Scalar, Test, ValueSet, Vector, VectorBuilder, vectorised,
    wire::{self, Reader},
};

const HAS_VALUES: u8 = 1;
const HAS_NULLS: u8 = 2;

#[derive(Clone, Debug)]
pub struct Zones {
    /// Exact for words. Bounds of texts may be shortened outwards.
    min: Vector,
    max: Vector,
    contents: Vec<u8>,
}

/// One zone's statistics: its bounds, unless it is all NULL, and whether it has a NULL.
pub type Zone<'a> = (Option<(Scalar<'a>, Scalar<'a>)>, bool);

/// How many of a zone's rows are not NULL, and the sum of their words.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    pub sum: i128,
    pub values: u32,
}

/// The zones in which some row may match, and those in which every row does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub some: u64,
    pub all: u64,
}

/// A mask of the first `count` bits, for a count of at most 64.
pub fn first_bits(count: usize) -> u64 {
    u64::MAX.checked_shr(64 - count as u32).unwrap_or(0)
}

pub fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = mask.trailing_zeros() as usize;
        mask &= mask.wrapping_sub(1);
        (bit < 64).then_some(bit)
    })
}

pub fn union_of<'a>(zones: impl Iterator<Item = Zone<'a>>) -> Zone<'a> {
    zones.fold((None, false), |left, right| {
        let both = left.0.zip(right.0).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
        (both.or(left.0).or(right.0), left.1 || right.1)
    })
}

fn mask_of<T: Copy>(items: &[T], holds: impl Fn(T) -> bool) -> u64 {
    vectorised! {
        let mut mask = 0;
        for (bit, item) in items.iter().enumerate() {
            mask |= u64::from(holds(*item)) << (bit & 63);
        }
        mask
    }
}

impl Zones {
    pub fn new<'a>(kind: Kind, zones: impl IntoIterator<Item = Zone<'a>>) -> Self {
        let (mut min, mut max) = (VectorBuilder::new(kind), VectorBuilder::new(kind));
        let mut contents = Vec::new();
        for (bounds, has_nulls) in zones {
            min.push(bounds.map(|bounds| bounds.0));
            max.push(bounds.map(|bounds| bounds.1));
            let values = u8::from(bounds.is_some()) * HAS_VALUES;
            contents.push(values + u8::from(has_nulls) * HAS_NULLS);
        }
        Self { min: min.finish().with_nulls(None), max: max.finish().with_nulls(None), contents }
    }

    pub fn kind(&self) -> Kind {
        self.min.kind()
    }

    pub fn len(&self) -> usize {
        self.contents.len()
    }

    pub fn is_empty(&self) -> bool {
        self.contents.is_empty()
    }

    #[inline]
    pub fn get(&self, zone: usize) -> Zone<'_> {
        let flags = self.contents[zone];
        let bounds = self.min.get(zone).zip(self.max.get(zone));
        (bounds.filter(|_| flags & HAS_VALUES != 0), flags & HAS_NULLS != 0)
    }

    pub fn iter(&self) -> impl Iterator<Item = Zone<'_>> {
        (0..self.len()).map(|zone| self.get(zone))
    }

    /// The statistics of several zones taken together.
    pub fn union(&self, zones: impl IntoIterator<Item = usize>) -> Zone<'_> {
        union_of(zones.into_iter().map(|zone| self.get(zone)))
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        wire::put_u64(self.len() as u64, out);
        out.extend_from_slice(&self.contents);
        self.min.encode(0..self.len(), out);
        self.max.encode(0..self.len(), out);
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let count = reader.count()?;
        let contents = reader.bytes(count)?.to_vec();
        Ok(Self { min: reader.vector(count)?, max: reader.vector(count)?, contents })
    }

    /// Bit `i` stands for zone `zones.start + i`. Bits outside `wanted` are arbitrary.
    fn judge(&self, test: &Test, zones: Range<usize>, wanted: u64) -> Verdict {
        let contents = &self.contents[zones.clone()];
        let values = mask_of(contents, |flags| flags & HAS_VALUES != 0);
        let nulls = mask_of(contents, |flags| flags & HAS_NULLS != 0);
        let each = |judge: &dyn Fn(Scalar<'_>, Scalar<'_>) -> (bool, bool)| {
            set_bits(wanted & values).fold((0, 0), |(some, all), bit| {
                let bounds = self.get(zones.start + bit).0;
                let (may, must) = bounds.map_or((false, false), |(min, max)| judge(min, max));
                (some | u64::from(may) << bit, all | u64::from(must) << bit)
            })
        };
        let among = |set: &ValueSet| {
            each(&|min, max| {
                let overlaps = set.overlaps(min, max);
                (overlaps, overlaps && min == max)
            })
        };
        let between = |low: i64, high: i64| {
            let (min, max) = (&self.min.words()[zones.clone()], &self.max.words()[zones.clone()]);
            let some = mask_of(min, move |min| min <= high) & mask_of(max, move |max| max >= low);
            (some, mask_of(min, move |min| min >= low) & mask_of(max, move |max| max <= high))
        };
        let member = |set: &ValueSet| match (set.len(), set.iter().next()) {
            (1, Some(Scalar::Word(word))) => between(word, word),
            _ => among(set),
        };
        let (some, all) = match test {
            Test::Null => return Verdict { some: nulls, all: !values },
            Test::NotNull => (u64::MAX, u64::MAX),
            Test::Words { low, high } => between(*low, *high),
            Test::Texts { low, high } => {
                let below_high =
                    |value: Scalar<'_>| high.as_ref().is_none_or(|high| value < Scalar::Text(high));
                let low = Scalar::Text(low);
                each(&|min, max| (max >= low && below_high(min), min >= low && below_high(max)))
            }
            Test::Contains { .. } | Test::HasAny(_) => (u64::MAX, 0),
            Test::In(set) => member(set),
            Test::NotIn(set) => {
                let (some, all) = member(set);
                (!all, !some)
            }
        };
        Verdict { some: some & values, all: all & values & !nulls }
    }
}

impl Predicate {
    /// Judges the `wanted` bits of at most 64 `zones`.
    ///
    /// `statistics` gives a column's zones. `probe` narrows a mask to the zones whose filter may
    /// hold what a test looks up in a column; `|_, _, mask| mask` judges by min/max alone.
    pub fn judge<'a>(
        &self,
        zones: &Range<usize>,
        wanted: u64,
        statistics: &impl Fn(usize) -> &'a Zones,
        probe: &mut impl FnMut(usize, &Test, u64) -> u64,
    ) -> Verdict {
        let mut verdict = Verdict { some: 0, all: 0 };
        match self {
            _ if wanted == 0 => {}
            Self::All(parts) => {
                verdict = Verdict { some: wanted, all: wanted };
                for part in parts {
                    let next = part.judge(zones, verdict.some, statistics, probe);
                    verdict = Verdict { some: next.some, all: verdict.all & next.all };
                }
            }
            Self::Any(parts) => {
                for part in parts {
                    let next = part.judge(zones, wanted & !verdict.all, statistics, probe);
                    verdict =
                        Verdict { some: verdict.some | next.some, all: verdict.all | next.all };
                }
            }
            Self::Column { column, test } => {
                let found = statistics(*column).judge(test, zones.clone(), wanted);
                verdict =
                    Verdict { some: found.some & wanted, all: found.all & found.some & wanted };
                if test.looked_up().is_some() {
                    verdict.some = verdict.all | probe(*column, test, verdict.some & !verdict.all);
                }
            }
            Self::Opaque(_) => verdict.some = wanted,
        }
        verdict
    }
}
