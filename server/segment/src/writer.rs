//! Builds a segment file. Columns are encoded independently, so callers can do it in parallel.

use std::ops::Range;

use tamis_vector::{Kind, Scalar, Vector, Zone, Zones, word};

use crate::{
    ColumnIndex, Footer, MAX_SEGMENTS_PER_BLOCK,
    chunk::{encode_texts, encode_words},
    footer::Extent,
    membership,
};

/// Codes of a block this size fit two bytes, and a decoded column fits a core's own cache.
const TARGET_BLOCK_ROWS: usize = 1 << 16;
/// Longer bounds of a text rarely prune more.
const BOUND_BYTES: usize = 48;

/// The rows of a full block of such segments.
pub fn block_rows(segment_rows: usize) -> usize {
    segment_rows * (TARGET_BLOCK_ROWS / segment_rows).clamp(1, MAX_SEGMENTS_PER_BLOCK)
}

fn segment_ranges(rows: usize, segment_rows: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(segment_rows).map(move |start| start..rows.min(start + segment_rows))
}

/// One column of one block, ready to be written.
pub struct EncodedColumn {
    chunk: Vec<u8>,
    /// What the block's filter holds, if it has one, for the sake of the file's.
    digests: Option<Vec<u64>>,
    block_filter: Vec<u8>,
    segment_filters: Vec<u8>,
    zones: Zones,
}

impl EncodedColumn {
    /// `column` has at least one row, and at most [`block_rows`].
    pub fn new(column: &Vector, segment_rows: usize, with_filters: bool) -> Self {
        if column.kind() == Kind::Words {
            let distinct = Distinct::new(column, column.words(), segment_rows);
            let chunk = encode_words(column, &distinct.in_block);
            let zones = Zones::new(Kind::Words, distinct.zones(Scalar::Word));
            // Where every word between min and max is present, a filter could add nothing.
            let has_gap = |words: &[i64]| {
                with_filters && words[words.len() - 1].abs_diff(words[0]) >= words.len() as u64
            };
            return distinct.finish(chunk, zones, has_gap, |word| word as u64);
        }
        let (chunk, coded) = encode_texts(column);
        let distinct = Distinct::new(column, &coded.codes, segment_rows);
        let entry = |code: u64| coded.entries[code as usize];
        let ceilings: Vec<Vec<u8>> = (distinct.in_segments.iter())
            .map(|(codes, _)| codes.last().map_or(Vec::new(), |&code| ceiling(entry(code))))
            .collect();
        let floor = |code| Scalar::Text(&entry(code)[..entry(code).len().min(BOUND_BYTES)]);
        let zones = distinct.zones(floor).zip(&ceilings).map(|((bounds, nulls), ceiling)| {
            (bounds.map(|(floor, _)| (floor, Scalar::Text(ceiling))), nulls)
        });
        let zones = Zones::new(Kind::Texts, zones);
        let is_useful = |codes: &[u64]| {
            with_filters && (codes.len() > 1 || entry(codes[0]).len() > BOUND_BYTES)
        };
        distinct.finish(chunk, zones, is_useful, |code| coded.digests[code as usize])
    }

    /// About what it adds to a file that is being written.
    pub fn size_bytes(&self) -> usize {
        /// Two shortened bounds of a text, at most.
        const ZONE_BYTES: usize = 2 * BOUND_BYTES;
        let filters = self.block_filter.len() + self.segment_filters.len();
        let digests = self.digests.as_deref().map_or(0, size_of_val);
        self.chunk.len() + filters + digests + self.zones.len() * ZONE_BYTES
    }
}

/// A short string that is not below `text`.
fn ceiling(text: &[u8]) -> Vec<u8> {
    let shortened = (text.len() > BOUND_BYTES).then(|| word::after_prefix(&text[..BOUND_BYTES]));
    shortened.flatten().unwrap_or_else(|| text.to_vec())
}

/// The values other than NULL, in order, as words or codes.
struct Distinct<T> {
    in_block: Vec<T>,
    /// With whether the segment has a NULL.
    in_segments: Vec<(Vec<T>, bool)>,
}

impl<T: Copy + Ord> Distinct<T> {
    fn new(column: &Vector, items: &[T], segment_rows: usize) -> Self {
        let sorted = |mut items: Vec<T>| {
            items.dedup();
            items.sort_unstable();
            items.dedup();
            items
        };
        let in_segments: Vec<(Vec<T>, bool)> = segment_ranges(items.len(), segment_rows)
            .map(|rows| {
                let valid: Vec<T> = match column.nulls {
                    None => items[rows.clone()].to_vec(),
                    Some(_) => {
                        rows.clone().filter(|&r| !column.is_null(r)).map(|r| items[r]).collect()
                    }
                };
                let has_nulls = valid.len() < rows.len();
                (sorted(valid), has_nulls)
            })
            .collect();
        let in_block = sorted(in_segments.iter().flat_map(|(items, _)| items).copied().collect());
        Self { in_block, in_segments }
    }

    fn zones<'a>(&self, value: impl Fn(T) -> Scalar<'a>) -> impl Iterator<Item = Zone<'a>> {
        self.in_segments.iter().map(move |(items, has_nulls)| {
            let bounds = items.first().zip(items.last());
            (bounds.map(|(min, max)| (value(*min), value(*max))), *has_nulls)
        })
    }

    fn finish(
        &self,
        chunk: Vec<u8>,
        zones: Zones,
        is_useful: impl Fn(&[T]) -> bool,
        digest: impl Fn(T) -> u64,
    ) -> EncodedColumn {
        let digests = |items: &[T]| {
            let wanted = !items.is_empty() && is_useful(items);
            wanted.then(|| items.iter().map(|&item| digest(item)).collect())
        };
        let in_block = digests(&self.in_block);
        let block_filter = membership::encode([in_block.clone()].into_iter());
        // A lone segment is served by the block's filter.
        let segments = self.in_segments.iter().filter(|_| self.in_segments.len() > 1);
        let segment_filters = membership::encode(segments.map(|(items, _)| digests(items)));
        EncodedColumn { chunk, digests: in_block, block_filter, segment_filters, zones }
    }
}

pub struct FileWriter {
    bytes: Vec<u8>,
    segment_rows: usize,
    segment_starts: Vec<i64>,
    block_starts: Vec<i64>,
    /// For each column, its blocks and where their chunks went.
    columns: Vec<Vec<(EncodedColumn, Extent)>>,
}

impl FileWriter {
    pub fn new(columns: usize, segment_rows: usize) -> Self {
        let columns = (0..columns).map(|_| Vec::new()).collect();
        Self {
            bytes: vec![],
            segment_rows,
            segment_starts: vec![0],
            block_starts: vec![0],
            columns,
        }
    }

    pub fn push_block(&mut self, rows: usize, columns: Vec<EncodedColumn>) {
        let first_row = self.segment_starts[self.segment_starts.len() - 1];
        let ends = segment_ranges(rows, self.segment_rows).map(|rows| first_row + rows.end as i64);
        self.segment_starts.extend(ends);
        self.block_starts.push(self.segment_starts.len() as i64 - 1);
        for (blocks, mut column) in self.columns.iter_mut().zip(columns) {
            let extent = Extent::append(&std::mem::take(&mut column.chunk), &mut self.bytes);
            blocks.push((column, extent));
        }
    }

    /// At least one block must have been pushed.
    pub fn finish(self) -> (Vec<u8>, Footer) {
        let Self { mut bytes, segment_starts, block_starts, columns, .. } = self;
        let index = |blocks: Vec<(EncodedColumn, Extent)>| {
            let (mut blocks, chunks): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
            // A lone block serves for the file, and one without a filter could hold anything.
            let digests: Option<Vec<_>> =
                blocks.iter_mut().map(|block| block.digests.take()).collect();
            let digests = digests.filter(|blocks| blocks.len() > 1).map(|blocks| blocks.concat());
            let file_filter =
                Extent::append(&membership::encode([digests].into_iter()), &mut bytes);
            let kind = blocks[0].zones.kind();
            // A column's block filters lie together, since a lookup reads them all.
            let mut append = |part: fn(&EncodedColumn) -> &[u8]| {
                blocks.iter().map(|block| Extent::append(part(block), &mut bytes)).collect()
            };
            ColumnIndex {
                block_filters: append(|block| &block.block_filter),
                segment_filters: append(|block| &block.segment_filters),
                block_zones: Zones::new(
                    kind,
                    blocks.iter().map(|b| b.zones.union(0..b.zones.len())),
                ),
                segment_zones: Zones::new(kind, blocks.iter().flat_map(|block| block.zones.iter())),
                chunks,
                file_filter,
            }
        };
        let columns = columns.into_iter().map(index).collect();
        let footer = Footer { segment_starts, block_starts, columns };
        footer.append_to(&mut bytes);
        (bytes, footer)
    }
}
