//! One open file: its footer, and the way to its bytes.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use object_store::path::Path;
use tamis_common::{Error, Result, catalog::Snapshot};
use tamis_segment::{Footer, MappedFile, SegmentFile};

use super::{cache::DiskCache, remote::RemoteFile};

pub(super) type Mappings = quick_cache::sync::Cache<u64, Bytes>;

pub struct HeldFile {
    pub(super) number: u32,
    name: String,
    place: Place,
}

enum Place {
    Directory { file: SegmentFile, key: u64, mappings: Arc<Mappings> },
    Bucket(RemoteFile),
}

impl HeldFile {
    pub(super) fn in_place(
        snapshot: &Snapshot,
        number: u32,
        path: PathBuf,
        mappings: &Arc<Mappings>,
    ) -> Result<Arc<Self>> {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
        let file = SegmentFile::open(path);
        let file = file.map_err(|error| unreadable(&name_of(snapshot, number), error))?;
        let (key, mappings) = (NEXT_KEY.fetch_add(1, Relaxed), mappings.clone());
        Self::new(snapshot, number, Place::Directory { file, key, mappings })
    }

    pub(super) async fn in_bucket(
        snapshot: &Snapshot,
        number: u32,
        path: Path,
        cache: &Arc<DiskCache>,
    ) -> Result<Arc<Self>> {
        let file = RemoteFile::open(cache.clone(), path, snapshot.file(number).bytes).await?;
        Self::new(snapshot, number, Place::Bucket(file))
    }

    fn new(snapshot: &Snapshot, number: u32, place: Place) -> Result<Arc<Self>> {
        let file = Self { number, name: name_of(snapshot, number), place };
        let footer = file.footer();
        // A file lacks the columns that were added after it.
        if footer.row_count() as u64 != snapshot.file(number).rows
            || footer.columns.len() > snapshot.schema.fields().len()
        {
            let name = &file.name;
            return Err(Error::DataLoss(format!("file {name} is not the file that was loaded")));
        }
        Ok(Arc::new(file))
    }

    pub fn footer(&self) -> &Footer {
        match &self.place {
            Place::Directory { file, .. } => &file.footer,
            Place::Bucket(file) => &file.footer,
        }
    }

    /// Whether [`Self::mapped`] returns without a download.
    pub fn is_local(&self) -> bool {
        self.remote().is_none_or(RemoteFile::is_local)
    }

    /// Blocks the thread until the file is local.
    pub fn mapped(&self) -> Result<MappedFile<'_>> {
        let bytes = match &self.place {
            Place::Directory { file, key, mappings } => match file.resident() {
                Some(bytes) => bytes.clone(),
                None => self.checked(mappings.get_or_insert_with(key, || file.map()))?,
            },
            Place::Bucket(file) => file.bytes()?,
        };
        Ok(self.footer().with_bytes(bytes))
    }

    /// Names this file in an error.
    pub fn checked<T>(&self, result: tamis_segment::Result<T>) -> Result<T> {
        result.map_err(|error| match (&self.place, &error) {
            // The copy was whole when it was first used, so the broker's next attempt can succeed.
            (Place::Bucket(_), tamis_segment::Error::Checksum { .. }) => {
                self.discard_copies();
                Error::Unavailable(format!("the cached copy of {} is damaged: {error}", self.name))
            }
            _ => unreadable(&self.name, error),
        })
    }

    pub(super) fn remote(&self) -> Option<&RemoteFile> {
        if let Place::Bucket(file) = &self.place { Some(file) } else { None }
    }

    pub(super) fn discard_copies(&self) {
        if let Some(file) = self.remote() {
            file.discard_copies();
        }
    }
}

/// A mapping would keep the disk space of a deleted file.
impl Drop for HeldFile {
    fn drop(&mut self) {
        if let Place::Directory { key, mappings, .. } = &self.place {
            mappings.remove(key);
        }
    }
}

fn name_of(snapshot: &Snapshot, number: u32) -> String {
    format!("{} of table {}", snapshot.file(number).name, snapshot.name)
}

pub(super) fn unreadable(name: &str, error: tamis_segment::Error) -> Error {
    let message = format!("cannot read file {name}: {error}");
    match error {
        tamis_segment::Error::Io(io) if io.kind() != std::io::ErrorKind::NotFound => {
            Error::Unavailable(message)
        }
        _ => Error::DataLoss(message),
    }
}
