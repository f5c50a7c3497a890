//! Binary fuse filters: "is this value in that file, block or segment?", with no false negative and one
//! false positive in 65,536. A missing filter says yes.

use tamis_vector::wire::Reader;
use xorf::{BinaryFuse16, BinaryFuse16Ref, DmaSerializable, Filter, FilterRef};

use crate::{MALFORMED, Result};

const DESCRIPTOR_BYTES: usize = BinaryFuse16::DESCRIPTOR_LEN;

/// Encodes one filter per set of digests. A set that is `None` gets no filter.
pub(crate) fn encode(sets: impl Iterator<Item = Option<Vec<u64>>>) -> Vec<u8> {
    let (mut ends, mut filters) = (Vec::new(), Vec::new());
    for set in sets {
        let filter = set.and_then(|mut digests| {
            // Two strings can share a digest, and building needs distinct keys.
            sort(&mut digests);
            digests.dedup();
            BinaryFuse16::try_from(digests).ok()
        });
        if let Some(filter) = filter {
            let mut descriptor = [0; DESCRIPTOR_BYTES];
            filter.dma_copy_descriptor_to(&mut descriptor);
            filters.extend_from_slice(&descriptor);
            filters.extend_from_slice(filter.dma_fingerprints());
        }
        ends.extend((filters.len() as u32).to_le_bytes());
    }
    if filters.is_empty() { filters } else { [ends, filters].concat() }
}

/// As words, so that those of a dictionary are in order already.
pub(crate) fn sort(digests: &mut [u64]) {
    digests.sort_unstable_by_key(|&digest| digest as i64);
}

/// Joins sets that have each been through [`sort`].
pub(crate) fn merged(sets: &[Vec<u64>]) -> Vec<u64> {
    let mut digests = sets.concat();
    // The stable sort finds the runs, and only merges them.
    digests.sort_by_key(|&digest| digest as i64);
    digests
}

pub(crate) struct Filters<'a> {
    ends: &'a [[u8; 4]],
    filters: &'a [u8],
}

pub(crate) struct Membership<'a>(Option<BinaryFuse16Ref<'a>>);

impl<'a> Filters<'a> {
    /// `bytes` must start at an even address.
    pub fn parse(bytes: &'a [u8], count: usize) -> Result<Self> {
        let mut reader = Reader(bytes);
        let ends = if bytes.is_empty() { &[] } else { reader.items(count)? };
        Ok(Self { ends, filters: reader.0 })
    }

    #[inline]
    pub fn get(&self, index: usize) -> Result<Membership<'a>> {
        let end_of = |index| self.ends.get(index).map_or(0, |end: &_| u32::from_le_bytes(*end));
        let range = index.checked_sub(1).map_or(0, end_of) as usize..end_of(index) as usize;
        let bytes = self.filters.get(range).ok_or(MALFORMED)?;
        let parts = bytes.split_at_checked(DESCRIPTOR_BYTES);
        Ok(Membership(
            parts.map(|(descriptor, prints)| BinaryFuse16Ref::from_dma(descriptor, prints)),
        ))
    }
}

impl Membership<'_> {
    pub fn held(&self, digests: &[u64]) -> Vec<u64> {
        if let [digest] = *digests {
            return if self.may_hold(digest) { vec![digest] } else { Vec::new() };
        }
        // All probes come before any branch on them, so that their cache misses overlap.
        let found: Vec<bool> = digests.iter().map(|&digest| self.may_hold(digest)).collect();
        digests.iter().zip(found).filter(|(_, found)| *found).map(|(&digest, _)| digest).collect()
    }

    #[inline]
    pub fn may_hold(&self, digest: u64) -> bool {
        self.0.as_ref().is_none_or(|filter| filter.contains(&digest))
    }
}
