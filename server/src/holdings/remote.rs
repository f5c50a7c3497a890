//! A file in a bucket. Its footer and filters can be had without downloading the rest.

use std::sync::Arc;

use bytes::Bytes;
use futures::{TryStreamExt, executor::block_on};
use object_store::path::Path;
use tamis_common::Result;
use tamis_segment::Footer;

use super::{
    cache::{DiskCache, Piece},
    file::unreadable,
};

/// Up to this size, a file arrives about as soon as any part of it.
const SMALL_FILE_BYTES: u64 = 256 << 10;
/// Holds most footers, so that one request is enough.
const TAIL_BYTES: u64 = 64 << 10;

pub(super) struct RemoteFile {
    pub footer: Footer,
    pub cache: Arc<DiskCache>,
    pub whole: Arc<Piece>,
}

impl RemoteFile {
    pub async fn open(cache: Arc<DiskCache>, path: Path, size_bytes: u64) -> Result<Self> {
        let name = path.filename().unwrap_or_default().to_owned();
        let verify = Box::new(Footer::verify);
        let whole = Arc::new(Piece { name, path, range: 0..size_bytes, verify });
        let footer = cache.run(read_footer(cache.clone(), whole.clone())).await?;
        Ok(Self { footer, cache, whole })
    }

    pub fn is_local(&self) -> bool {
        self.cache.has(&self.whole)
    }

    /// Blocks the thread until the file is local.
    pub fn bytes(&self) -> Result<Bytes> {
        match self.cache.get(&self.whole) {
            Some(bytes) => Ok(bytes),
            None => block_on(self.cache.fetch(&self.whole)),
        }
    }

    /// The filter of a column, unless it has none or the whole file is as easy to get.
    pub fn filter(&self, column: usize) -> Option<Arc<Piece>> {
        let filter = self.footer.file_filter(column).filter(|filter| !filter.range.is_empty())?;
        (self.whole.range.end > SMALL_FILE_BYTES).then(|| {
            Arc::new(Piece {
                name: format!("{}.filter{column}", self.whole.name),
                path: self.whole.path.clone(),
                range: filter.range.start as u64..filter.range.end as u64,
                verify: Box::new(move |bytes| filter.verify(bytes)),
            })
        })
    }

    pub fn discard_copies(&self) {
        let filters = (0..self.footer.columns.len()).filter_map(|column| self.filter(column));
        filters.chain([self.whole.clone()]).for_each(|piece| self.cache.discard(&piece.name));
    }
}

async fn read_footer(cache: Arc<DiskCache>, whole: Arc<Piece>) -> Result<Footer> {
    // A footer has a checksum of its own, so the rest of a copy can wait for its first use.
    if let Some(Ok(footer)) = cache.unverified(&whole).map(|copy| Footer::decode(&copy)) {
        return Ok(footer);
    }
    let (size_bytes, damaged) = (whole.range.end, |error| unreadable(&whole.name, error));
    if size_bytes <= SMALL_FILE_BYTES {
        return Footer::decode(&cache.fetch(&whole).await?).map_err(damaged);
    }
    let mut tail = read_tail(&cache, &whole, TAIL_BYTES).await?;
    let needed_bytes = Footer::size_in(&tail).map_err(damaged)?;
    if needed_bytes > tail.len() && needed_bytes as u64 <= size_bytes {
        tail = read_tail(&cache, &whole, needed_bytes as u64).await?;
    }
    Footer::decode(&tail).map_err(damaged)
}

async fn read_tail(cache: &DiskCache, whole: &Piece, count: u64) -> Result<Vec<u8>> {
    let range = whole.range.end - count..whole.range.end;
    let parts: Vec<_> = cache.store.download(&whole.path, range).try_collect().await?;
    Ok(parts.concat())
}
