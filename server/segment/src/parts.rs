//! Parts of a file that are of use without the rest, for a reader that pays for each byte.

use std::ops::Range;

use tamis_vector::{ValueSet, hash, wire::Reader};

use crate::{
    ColumnIndex, Error, Footer, MappedFile, Result,
    footer::{Extent, TRAILER_BYTES},
    membership::Filters,
};

/// The filter that speaks for all of one column of a file.
pub struct FileFilter {
    /// Empty if the column has none.
    pub range: Range<usize>,
    checksum: u64,
}

impl Footer {
    /// How many of a file's last bytes [`Self::decode`] needs, going by some of them.
    pub fn size_in(tail: &[u8]) -> Result<usize> {
        let trailer = tail.last_chunk::<TRAILER_BYTES>().ok_or(Error::NotASegmentFile)?;
        Ok((Reader(trailer).u64()? as usize).saturating_add(TRAILER_BYTES))
    }

    /// Checks every checksum of a whole file.
    pub fn verify(file: &[u8]) -> Result<()> {
        let footer = Self::decode(file)?;
        let mut extents = footer.columns.iter().flat_map(ColumnIndex::extents);
        extents.try_for_each(|extent| extent.read(file).map(drop))
    }

    /// `None` if the file lacks the column.
    pub fn file_filter(&self, column: usize) -> Option<FileFilter> {
        let index = self.columns.get(column)?;
        let Extent { range, checksum, .. } = match &index.block_filters[..] {
            [lone] => lone,
            _ => &index.file_filter,
        };
        Some(FileFilter { range: range.clone(), checksum: *checksum })
    }

    /// `bytes` are the whole file that this footer came from.
    pub fn with_bytes(&self, bytes: bytes::Bytes) -> MappedFile<'_> {
        MappedFile { footer: self, bytes }
    }
}

impl FileFilter {
    pub fn verify(&self, bytes: &[u8]) -> Result<()> {
        let is_intact = hash::digest(bytes) == self.checksum;
        if is_intact { Ok(()) } else { Err(Error::Checksum { offset: self.range.start }) }
    }

    /// `bytes` have been verified, and start at an even address.
    pub fn may_hold(bytes: &[u8], set: &ValueSet) -> Result<bool> {
        let filter = Filters::parse(bytes, 1)?.get(0)?;
        Ok(set.digests().iter().any(|&digest| filter.may_hold(digest)))
    }
}
