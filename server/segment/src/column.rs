//! One column of one block, encoded: its chunk, statistics and filters.

use std::{borrow::Cow, ops::Range};

use arrow::{
    array::{Array, AsArray},
    buffer::BooleanBuffer,
    compute::concat,
    datatypes::DataType,
};
use tamis_vector::{Kind, Scalar, Total, Vector, Zones, hash, list, simd, word};

use crate::{
    chunk::{encode_texts, encode_words},
    distinct::{self, Distinct},
    membership,
};

/// Longer bounds of a text rarely prune more.
const BOUND_BYTES: usize = 48;

pub(crate) fn segment_ranges(
    rows: usize,
    segment_rows: usize,
) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(segment_rows).map(move |start| start..rows.min(start + segment_rows))
}

pub struct EncodedColumn {
    pub(crate) chunk: Vec<u8>,
    pub(crate) zones: Zones,
    pub(crate) total: Total,
    pub(crate) filters: Filters,
}

#[derive(Default)]
pub(crate) struct Filters {
    /// What the block's filter holds, sorted, if it has one, for the sake of the file's.
    pub digests: Option<Vec<u64>>,
    pub block: Vec<u8>,
    pub segments: Vec<u8>,
}

/// Filters serve only `=`, `IN` and membership, which are seldom asked of measurements and times.
fn is_looked_up(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) => is_looked_up(item.data_type()),
        DataType::Boolean | DataType::Timestamp(..) => false,
        _ => !data_type.is_floating(),
    }
}

impl EncodedColumn {
    /// `column` has at least one row, and at most [`tamis_vector::block_rows`].
    pub fn new(column: &Vector, segment_rows: usize, data_type: &DataType) -> Self {
        match column.kind() {
            Kind::Words => Self::of_words(column, segment_rows, data_type),
            Kind::Texts => {
                let texts =
                    (0..column.len()).map(|row| (!column.is_null(row)).then(|| column.text(row)));
                Self::of_texts(&texts.collect::<Vec<_>>(), segment_rows, data_type)
            }
        }
    }

    /// Like [`Self::new`] of at least one array, all of one type. Bytes are read where they lie.
    pub fn of_arrays(parts: &[&dyn Array], segment_rows: usize) -> tamis_vector::Result<Self> {
        let data_type = parts[0].data_type();
        if *data_type != DataType::Binary {
            return Ok(Self::new(&Vector::from_arrow(&concat(parts)?)?, segment_rows, data_type));
        }
        let mut texts = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
        parts.iter().for_each(|part| texts.extend(part.as_binary::<i32>()));
        Ok(Self::of_texts(&texts, segment_rows, data_type))
    }

    fn of_words(column: &Vector, segment_rows: usize, data_type: &DataType) -> Self {
        let valid_in = |rows: Range<usize>| match column.nulls {
            None => Cow::from(&column.words()[rows]),
            Some(_) => rows.filter(|&r| !column.is_null(r)).map(|r| column.words()[r]).collect(),
        };
        let zone = |rows: Range<usize>| {
            let valid = valid_in(rows.clone());
            let (min, max) = simd::min_max(&valid);
            let bounds = (min <= max).then_some((Scalar::Word(min), Scalar::Word(max)));
            (bounds, valid.len() < rows.len())
        };
        let zones = Zones::new(Kind::Words, segment_ranges(column.len(), segment_rows).map(zone));
        let valid = valid_in(0..column.len());
        let total = Total { values: valid.len() as u32, sum: simd::sum(&valid) };

        let mut words = Cow::from(column.words());
        if let Some(nulls) = &column.nulls {
            let (filler, words) = (valid.first().map_or(0, |word| *word), words.to_mut());
            (!nulls.inner()).set_indices().for_each(|row| words[row] = filler);
        }
        let (chunk, distinct) = encode_words(column, &words, is_looked_up(data_type));
        let filters = distinct.filter(|_| is_looked_up(data_type)).map(|distinct| {
            Filters::new(column, &distinct, segment_rows, |numbers| {
                let words = simd::gather(&distinct.values, numbers);
                // Where every word between min and max is present, a filter could add nothing.
                let (min, max) = simd::min_max(&words);
                let has_gap = max.abs_diff(min) >= words.len() as u64;
                has_gap.then(|| words.into_iter().map(|word| word as u64).collect())
            })
        });
        Self { chunk, zones, total, filters: filters.unwrap_or_default() }
    }

    fn of_texts(texts: &[Option<&[u8]>], segment_rows: usize, data_type: &DataType) -> Self {
        let valid = BooleanBuffer::collect_bool(texts.len(), |row| texts[row].is_some());
        let sorted = distinct::sorted_texts(texts);
        // From here on, only its length and its NULLs matter.
        let column = &Vector::ones(texts.len()).with_nulls(Some(valid.into()));
        let chunk = encode_texts(&sorted, column);
        let entry = |code: u32| sorted.values[code as usize].0;
        let bounds = |rows: Range<usize>| {
            let codes = rows.clone().filter(|&row| !column.is_null(row)).map(|r| sorted.of_row[r]);
            let (min, max, count) = codes.fold((u32::MAX, 0, 0), |(min, max, count), code| {
                (code.min(min), code.max(max), count + 1)
            });
            ((count > 0).then(|| (floor(entry(min)), ceiling(entry(max)))), count < rows.len())
        };
        let bounds: Vec<_> = segment_ranges(column.len(), segment_rows).map(bounds).collect();
        let zones = bounds.iter().map(|(bounds, nulls)| {
            (bounds.as_ref().map(|(min, max)| (Scalar::Text(min), Scalar::Text(max))), *nulls)
        });
        let digests = |codes: &[u32]| match (data_type, codes) {
            _ if !is_looked_up(data_type) => None,
            (DataType::List(_), _) => {
                let items = codes.iter().flat_map(|&code| list::items(entry(code)).flatten());
                Some(items.map(hash::of_scalar).collect())
            }
            (_, &[only]) if entry(only).len() <= BOUND_BYTES => None,
            _ => Some(codes.iter().map(|&code| sorted.values[code as usize].1).collect()),
        };
        let nulls = column.nulls.as_ref().map_or(0, |nulls| nulls.null_count());
        Self {
            chunk,
            zones: Zones::new(Kind::Texts, zones),
            total: Total { values: (column.len() - nulls) as u32, sum: 0 },
            filters: Filters::new(column, &sorted, segment_rows, digests),
        }
    }

    /// About what it adds to a file that is being written.
    pub fn size_bytes(&self) -> usize {
        /// Two shortened bounds of a text, at most.
        const ZONE_BYTES: usize = 2 * BOUND_BYTES;
        let Filters { digests, block, segments } = &self.filters;
        let filters = block.len() + segments.len() + digests.as_deref().map_or(0, size_of_val);
        self.chunk.len() + filters + self.zones.len() * ZONE_BYTES
    }
}

impl Filters {
    /// `digests` gives what a filter over some distinct values holds, if it would be of use.
    fn new<T: Copy>(
        column: &Vector,
        distinct: &Distinct<T>,
        segment_rows: usize,
        digests: impl Fn(&[u32]) -> Option<Vec<u64>>,
    ) -> Self {
        let sets = |rows: usize| {
            let sets = distinct.in_each(column, segment_ranges(column.len(), rows)).into_iter();
            sets.map(|numbers| if numbers.is_empty() { None } else { digests(&numbers) })
        };
        let mut in_block = sets(column.len()).next().flatten();
        in_block.iter_mut().for_each(|digests| membership::sort(digests));
        // A lone segment is served by the block's filter.
        let segments =
            (segment_rows < column.len()).then(|| membership::encode(sets(segment_rows)));
        Self {
            block: membership::encode([in_block.clone()].into_iter()),
            segments: segments.unwrap_or_default(),
            digests: in_block,
        }
    }
}

fn floor(text: &[u8]) -> &[u8] {
    &text[..text.len().min(BOUND_BYTES)]
}

/// A short string that is not below `text`.
fn ceiling(text: &[u8]) -> Vec<u8> {
    let shortened = (text.len() > BOUND_BYTES).then(|| word::after_prefix(&text[..BOUND_BYTES]));
    shortened.flatten().unwrap_or_else(|| text.to_vec())
}
