//! The index at the end of a file: where everything is, and all min/max statistics.

use std::{
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tamis_vector::{
    Kind, MAX_SEGMENTS_PER_BLOCK, Total, Zones, hash,
    wire::{self, Reader},
};

use crate::{Error, MALFORMED, Result};

const MAGIC: &[u8; 4] = b"TMIS";
/// Files of this version must stay readable: `integration-tests/stores/` keeps some.
const VERSION: u32 = 1;
/// The footer's length and checksum, the version and the magic.
pub(crate) const TRAILER_BYTES: usize = 24;

const SHAPE_SECTION: u8 = 1;
const COLUMN_SECTION: u8 = 2;

#[derive(Default)]
pub struct Footer {
    /// The first row of each segment, then the row count.
    pub(crate) segment_starts: Vec<i64>,
    /// The first segment of each block, then the segment count.
    pub(crate) block_starts: Vec<i64>,
    pub columns: Vec<ColumnIndex>,
    /// Stands for the columns that were added to the table later.
    pub(crate) absent: OnceLock<Box<ColumnIndex>>,
}

pub struct ColumnIndex {
    pub block_zones: Zones,
    pub segment_zones: Zones,
    pub block_totals: Vec<Total>,
    pub(crate) file_filter: Extent,
    /// Each has one extent per block.
    pub(crate) chunks: Vec<Extent>,
    pub(crate) block_filters: Vec<Extent>,
    pub(crate) segment_filters: Vec<Extent>,
}

/// Checksummed bytes of the file.
pub(crate) struct Extent {
    pub range: Range<usize>,
    pub checksum: u64,
    verified: AtomicBool,
}

impl Extent {
    pub fn append(bytes: &[u8], file: &mut Vec<u8>) -> Self {
        // Filters are read in place as 16-bit numbers.
        file.resize(file.len().next_multiple_of(2), 0);
        let range = file.len()..file.len() + bytes.len();
        file.extend_from_slice(bytes);
        Self { range, checksum: hash::digest(bytes), verified: AtomicBool::new(false) }
    }

    pub fn len(&self) -> usize {
        self.range.len()
    }

    #[inline]
    pub fn read<'a>(&self, file: &'a [u8]) -> Result<&'a [u8]> {
        let bytes = file.get(self.range.clone()).ok_or(Error::NotASegmentFile)?;
        if !self.verified.load(Relaxed) {
            if hash::digest(bytes) != self.checksum {
                return Err(Error::Checksum { offset: self.range.start });
            }
            self.verified.store(true, Relaxed);
        }
        Ok(bytes)
    }

    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let (start, end, checksum) = (reader.u64()?, reader.u64()?, reader.u64()?);
        Ok(Self { range: start as usize..end as usize, checksum, verified: AtomicBool::new(false) })
    }
}

impl Footer {
    pub fn segment_count(&self) -> usize {
        self.segment_starts.len() - 1
    }

    pub fn block_count(&self) -> usize {
        self.block_starts.len() - 1
    }

    pub fn row_count(&self) -> usize {
        self.segment_starts[self.segment_count()] as usize
    }

    /// A column that the file lacks is all NULL.
    #[inline]
    pub fn column(&self, column: usize) -> &ColumnIndex {
        let absent = || Box::new(ColumnIndex::all_null(self.block_count(), self.segment_count()));
        self.columns.get(column).unwrap_or_else(|| self.absent.get_or_init(absent))
    }

    pub(crate) fn block_rows(&self, block: usize) -> usize {
        self.rows_of(block, 0..self.segments_of(block).len()).len()
    }

    /// A block's segments, numbered within the file.
    #[inline]
    pub fn segments_of(&self, block: usize) -> Range<usize> {
        self.block_starts[block] as usize..self.block_starts[block + 1] as usize
    }

    /// The rows of some of a block's segments, all numbered within the block.
    #[inline]
    pub fn rows_of(&self, block: usize, segments: Range<usize>) -> Range<usize> {
        let starts = &self.segment_starts[self.block_starts[block] as usize..];
        (starts[segments.start] - starts[0]) as usize..(starts[segments.end] - starts[0]) as usize
    }

    pub(crate) fn append_to(&self, file: &mut Vec<u8>) {
        let start = file.len();
        put_section(SHAPE_SECTION, file, |out| {
            for starts in [&self.segment_starts, &self.block_starts] {
                wire::put_u64(starts.len() as u64, out);
                wire::put_words(starts, out);
            }
        });
        for column in &self.columns {
            put_section(COLUMN_SECTION, file, |out| {
                column.block_zones.encode(out);
                column.segment_zones.encode(out);
                for &Total { sum, values } in &column.block_totals {
                    out.extend(sum.to_le_bytes());
                    out.extend(values.to_le_bytes());
                }
                for Extent { range, checksum, .. } in column.extents() {
                    let fields = [range.start as u64, range.end as u64, *checksum];
                    fields.into_iter().for_each(|field| wire::put_u64(field, out));
                }
            });
        }
        let (length, checksum) = (file.len() - start, hash::digest(&file[start..]));
        wire::put_u64(length as u64, file);
        wire::put_u64(checksum, file);
        file.extend(VERSION.to_le_bytes());
        file.extend(MAGIC);
    }

    /// Reads the footer from the end of a file, or of enough of its last bytes.
    pub fn decode(file: &[u8]) -> Result<Self> {
        let (body, trailer) =
            file.split_last_chunk::<TRAILER_BYTES>().ok_or(Error::NotASegmentFile)?;
        let mut trailer = Reader(trailer);
        let (length, checksum) = (trailer.u64()?, trailer.u64()?);
        let version = u32::from_le_bytes(trailer.items(1)?[0]);
        let start = body.len().checked_sub(length as usize).filter(|_| trailer.0 == MAGIC);
        let range = start.ok_or(Error::NotASegmentFile)?..body.len();
        if version != VERSION {
            return Err(Error::UnknownVersion(version));
        }
        let mut reader = Reader(Extent { range, checksum, verified: false.into() }.read(body)?);

        let mut footer = Self::default();
        while !reader.0.is_empty() {
            let (tag, length) = (reader.u8()?, reader.count()?);
            let mut section = Reader(reader.bytes(length)?);
            match tag {
                SHAPE_SECTION => {
                    for starts in [&mut footer.segment_starts, &mut footer.block_starts] {
                        let count = section.count()?;
                        section.words(count, starts)?;
                    }
                }
                COLUMN_SECTION => footer.columns.push(ColumnIndex::decode(&mut section)?),
                // A later version's index, which this one can do without.
                _ => {}
            }
        }
        if footer.is_consistent() { Ok(footer) } else { Err(MALFORMED) }
    }

    fn is_consistent(&self) -> bool {
        let counts_up = |starts: &[i64]| starts.first() == Some(&0) && starts.is_sorted();
        counts_up(&self.segment_starts)
            && counts_up(&self.block_starts)
            && self.block_starts[self.block_count()] as usize == self.segment_count()
            && (0..self.block_count()).all(|b| self.segments_of(b).len() <= MAX_SEGMENTS_PER_BLOCK)
            && self.columns.iter().all(|column| {
                column.block_zones.len() == self.block_count()
                    && column.segment_zones.len() == self.segment_count()
            })
    }
}

impl ColumnIndex {
    /// In the order in which the footer lists them.
    pub(crate) fn extents(&self) -> impl Iterator<Item = &Extent> {
        let lists = [&self.chunks, &self.block_filters, &self.segment_filters];
        lists.into_iter().flatten().chain([&self.file_filter])
    }

    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let (block_zones, segment_zones) = (Zones::decode(reader)?, Zones::decode(reader)?);
        let total = |_| {
            let sum = i128::from_le_bytes(reader.items(1)?[0]);
            Ok(Total { sum, values: u32::from_le_bytes(reader.items(1)?[0]) })
        };
        let block_totals = (0..block_zones.len()).map(total).collect::<Result<_>>()?;
        let mut extents = || -> Result<Vec<Extent>> {
            (0..block_zones.len()).map(|_| Extent::decode(reader)).collect()
        };
        let (chunks, block_filters, segment_filters) = (extents()?, extents()?, extents()?);
        let file_filter = Extent::decode(reader)?;
        Ok(Self {
            block_zones,
            segment_zones,
            block_totals,
            file_filter,
            chunks,
            block_filters,
            segment_filters,
        })
    }

    fn all_null(blocks: usize, segments: usize) -> Self {
        let zones = |count| Zones::new(Kind::Words, vec![(None, true); count]);
        let empty = |_| Extent::append(&[], &mut Vec::new());
        Self {
            block_zones: zones(blocks),
            segment_zones: zones(segments),
            block_totals: vec![Total::default(); blocks],
            file_filter: empty(0),
            chunks: Vec::new(),
            block_filters: (0..blocks).map(empty).collect(),
            segment_filters: (0..blocks).map(empty).collect(),
        }
    }
}

fn put_section(tag: u8, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let mut section = Vec::new();
    write(&mut section);
    out.push(tag);
    wire::put_u64(section.len() as u64, out);
    out.extend(section);
}
