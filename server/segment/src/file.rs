//! Reads a segment file. The footer stays in memory; the rest is mapped only while it is wanted.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use memmap2::Mmap;
use tamis_vector::{Test, set_bits};

use crate::{
    Footer, Result,
    footer::Extent,
    membership::{Filters, Membership},
};

/// A file this small is kept whole, in about the memory that mapping it would take.
const RESIDENT_BYTES: u64 = 8 << 10;

pub struct SegmentFile {
    path: PathBuf,
    pub footer: Footer,
    resident: Option<Bytes>,
}

impl SegmentFile {
    /// Reads the footer, and keeps no descriptor or mapping.
    pub fn open(path: PathBuf) -> Result<Self> {
        let is_small = path.metadata()?.len() <= RESIDENT_BYTES;
        let bytes = if is_small { std::fs::read(&path)?.into() } else { map(&path)? };
        Ok(Self { path, footer: Footer::decode(&bytes)?, resident: is_small.then_some(bytes) })
    }

    /// The file's bytes, if they need no mapping.
    pub fn resident(&self) -> Option<&Bytes> {
        self.resident.as_ref()
    }

    /// The mapping lasts until the last clone is dropped.
    pub fn map(&self) -> Result<Bytes> {
        map(&self.path)
    }
}

#[allow(unsafe_code, reason = "mapping a file")]
pub fn map(path: &Path) -> Result<Bytes> {
    // SAFETY: a segment file is complete before any reader learns its name, and never changes.
    Ok(Bytes::from_owner(unsafe { Mmap::map(&File::open(path)?)? }))
}

pub struct MappedFile<'a> {
    pub footer: &'a Footer,
    pub(crate) bytes: Bytes,
}

impl MappedFile<'_> {
    fn filter(&self, extent: &Extent) -> Result<Membership<'_>> {
        Filters::parse(extent.read(&self.bytes)?, 1)?.get(0)
    }

    /// The digests of those values that `test` looks up and the file may hold.
    pub fn probe_file(&self, column: usize, test: &Test) -> Result<Vec<u64>> {
        /// Up to this many values are probed sooner than narrowed to the file's range.
        const SHORT_LIST: usize = 8;
        let index = self.footer.column(column);
        let digests = match test {
            Test::In(set) if set.len() > SHORT_LIST => {
                let bounds = index.block_zones.union(0..index.block_zones.len()).0;
                bounds.map_or(&[][..], |(min, max)| set.digests_between(min, max))
            }
            _ => test.looked_up().map_or(&[][..], |set| set.digests()),
        };
        Ok(self.filter(&index.file_filter)?.held(digests))
    }

    /// Narrows a mask of the blocks from `first` to those that may hold one of `digests`.
    pub fn probe_blocks(
        &self,
        column: usize,
        digests: &[u64],
        first: usize,
        mask: u64,
    ) -> Result<u64> {
        holding(mask, digests, |bit| {
            self.filter(&self.footer.column(column).block_filters[first + bit])
        })
    }

    /// Narrows a mask of a block's segments to those that may hold one of `digests`.
    pub fn probe_segments(
        &self,
        column: usize,
        digests: &[u64],
        block: usize,
        mask: u64,
    ) -> Result<u64> {
        let held = self.filter(&self.footer.column(column).block_filters[block])?.held(digests);
        self.probe_segments_for(column, &held, block, mask)
    }

    /// Probes segments' own filters, whatever the block's filter says.
    pub fn probe_segments_for(
        &self,
        column: usize,
        digests: &[u64],
        block: usize,
        mask: u64,
    ) -> Result<u64> {
        if digests.is_empty() {
            return Ok(0);
        }
        let bytes = self.footer.column(column).segment_filters[block].read(&self.bytes)?;
        let filters = Filters::parse(bytes, self.footer.segments_of(block).len())?;
        holding(mask, digests, |bit| filters.get(bit))
    }
}

/// Narrows a mask to the filters that may hold one of `digests`.
fn holding<'a>(
    mask: u64,
    digests: &[u64],
    filter: impl Fn(usize) -> Result<Membership<'a>>,
) -> Result<u64> {
    // All filters are found before any is probed, so that the cache misses of each kind overlap.
    let mut filters = Vec::with_capacity(mask.count_ones() as usize);
    for bit in set_bits(mask) {
        filters.push((bit, filter(bit)?));
    }
    let holds = |filter: &Membership<'_>| match digests {
        [digest] => filter.may_hold(*digest),
        _ => digests.iter().any(|&digest| filter.may_hold(digest)),
    };
    Ok(filters.iter().fold(0, |kept, (bit, filter)| kept | u64::from(holds(filter)) << bit))
}
