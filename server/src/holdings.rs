//! The files that this server has opened. Footers stay in memory, and mappings in a bounded cache.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use bytes::Bytes;
use dashmap::DashMap;
use quick_cache::sync::Cache;
use roaring::RoaringBitmap;
use tamis_common::{
    Allowance, Error, Result, Spread,
    catalog::{Catalog, Snapshot, Version},
};
use tamis_proto::internal::FileSet;
use tamis_segment::{Footer, MappedFile, SegmentFile};

/// A quarter of the mappings that Linux allows a process.
const MAPPINGS: usize = 16 << 10;

pub struct Holdings {
    catalog: Arc<Catalog>,
    /// By table id, then by file number.
    tables: DashMap<String, Vec<Option<Arc<HeldFile>>>>,
    mappings: Arc<Cache<u64, Bytes>>,
}

pub struct HeldFile {
    name: String,
    file: SegmentFile,
    key: u64,
    mappings: Arc<Cache<u64, Bytes>>,
}

impl Holdings {
    pub fn new(catalog: Arc<Catalog>) -> Self {
        Self { catalog, tables: DashMap::new(), mappings: Arc::new(Cache::new(MAPPINGS)) }
    }

    /// A file keeps its number, so any later version serves as well as the one named.
    pub async fn snapshot(&self, set: &FileSet) -> Result<Arc<Snapshot>> {
        self.catalog.table(&set.table, Version::AtLeast(set.version)).await
    }

    /// Every file of `set`, or an error.
    pub async fn open(
        &self,
        snapshot: &Arc<Snapshot>,
        set: &FileSet,
        allowance: &Allowance,
    ) -> Result<Vec<Arc<HeldFile>>> {
        let numbers = RoaringBitmap::deserialize_from(&set.files[..]).ok();
        let numbers = numbers.filter(|numbers| numbers.max() < Some(snapshot.file_count()));
        let numbers = numbers.ok_or_else(|| {
            Error::Internal(
                "the broker named a file that the table lacks; do both use one store?".into(),
            )
        })?;
        loop {
            let (mut held, mut missing) = (Vec::with_capacity(numbers.len() as usize), Vec::new());
            let table = self.tables.get(&snapshot.id);
            for number in &numbers {
                match table.as_ref().and_then(|table| table.get(number as usize)?.clone()) {
                    Some(file) => held.push(file),
                    None => missing.push(number),
                }
            }
            drop(table);
            if missing.is_empty() {
                return Ok(held);
            }
            // Files are kept as they open, so a query that runs out of time still helps the next.
            for numbers in missing.chunks(1024) {
                self.open_missing(snapshot, numbers, allowance).await?;
            }
        }
    }

    async fn open_missing(
        &self,
        snapshot: &Arc<Snapshot>,
        numbers: &[u32],
        allowance: &Allowance,
    ) -> Result<()> {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
        let (catalog, mappings) = (self.catalog.clone(), self.mappings.clone());
        let (table, wanted) = (snapshot.clone(), numbers.to_vec());
        let open = move |index: usize| {
            let entry = table.file(wanted[index]);
            let name = format!("{} of table {}", entry.name, table.name);
            let file = SegmentFile::open(catalog.path_of(&table, entry))
                .map_err(|error| unreadable(&name, error))?;
            if file.footer.row_count() as u64 != entry.rows
                || file.footer.columns.len() != table.schema.fields().len()
            {
                return Err(Error::DataLoss(format!(
                    "file {name} is not the file that was loaded"
                )));
            }
            Ok(Arc::new(HeldFile {
                name,
                file,
                key: NEXT_KEY.fetch_add(1, Relaxed),
                mappings: mappings.clone(),
            }))
        };
        let opened = allowance.map(Spread::Parallel, numbers.len(), open).await?;
        let mut table = self.tables.entry(snapshot.id.clone()).or_default();
        let slots = table.len().max(snapshot.file_count() as usize);
        table.resize(slots, None);
        for (&number, file) in numbers.iter().zip(opened) {
            table[number as usize].get_or_insert(file);
        }
        Ok(())
    }
}

fn unreadable(name: &str, error: tamis_segment::Error) -> Error {
    let message = format!("cannot read file {name}: {error}");
    match error {
        tamis_segment::Error::Io(io) if io.kind() != std::io::ErrorKind::NotFound => {
            Error::Unavailable(message)
        }
        _ => Error::DataLoss(message),
    }
}

impl HeldFile {
    pub fn footer(&self) -> &Footer {
        &self.file.footer
    }

    pub fn mapped(&self) -> Result<MappedFile<'_>> {
        let bytes = match self.file.resident() {
            Some(bytes) => bytes.clone(),
            None => {
                self.checked(self.mappings.get_or_insert_with(&self.key, || self.file.map()))?
            }
        };
        Ok(self.file.with_bytes(bytes))
    }

    /// Names this file in an error.
    pub fn checked<T>(&self, result: tamis_segment::Result<T>) -> Result<T> {
        result.map_err(|error| unreadable(&self.name, error))
    }
}
