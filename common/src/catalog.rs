//! The tables of a store. Each is a log of numbered commits that are created once and never
//! changed, so any number of processes can read and write it with no coordinator.
//!
//! A load appears whole or not at all. The process that commits it sees it at once, and the others
//! within a second. `docs/format.md` has the layout.

mod collect;
mod ledger;
mod log;
mod record;
mod snapshot;
mod staged;
mod store;
mod table;

#[cfg(test)]
mod tests;

use std::{
    path::PathBuf,
    sync::{Arc, Weak},
    time::Duration,
};

use arrow::datatypes::Schema;
use dashmap::DashMap;
use futures::{StreamExt, TryStreamExt, stream};

pub use self::{
    record::{Bounds, FileEntry, NewFile},
    snapshot::Snapshot,
    staged::Staged,
    table::{Landed, Target},
};
use self::{store::Store, table::Table};
use crate::{Error, Result};

/// Half of [`table::FRESH_FOR`], so that queries do not wait for the store.
const REFRESH_EVERY: Duration = Duration::from_millis(500);
/// Each collection lists every file of the store.
const COLLECT_EVERY: Duration = Duration::from_secs(3600);
/// A load that runs for longer than this may lose its first files, and then fails.
const ORPHAN_AGE: Duration = Duration::from_secs(24 * 3600);
/// Hides the store's latency without flooding it.
const TABLES_AT_ONCE: usize = 16;
/// Well inside what file systems allow for a directory's name.
const MAX_NAME_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Latest,
    AtLeast(u64),
    Exactly(u64),
}

pub struct Catalog {
    store: Arc<Store>,
    tables: DashMap<String, Arc<Table>>,
}

/// Tells by its name whether a caller may know of a table.
pub type Visible<'a> = &'a (dyn Fn(&str) -> bool + Sync);

impl Catalog {
    /// `store` is a directory, which is created if need be, or a `file://` URL.
    pub async fn open(store: &str) -> Result<Arc<Self>> {
        Ok(Self::new(Store::open(store)?))
    }

    fn new(store: Store) -> Arc<Self> {
        Arc::new(Self { store: Arc::new(store), tables: DashMap::new() })
    }

    /// Keeps the tables up to date and collects orphaned files, for as long as the catalog lives.
    pub fn follow(self: &Arc<Self>) {
        // Failures need no handling here: the next query that they affect meets and reports them.
        tokio::spawn(repeat(Arc::downgrade(self), REFRESH_EVERY, |catalog| async move {
            let known: Vec<_> = catalog.tables.iter().map(|table| table.clone()).collect();
            let refresh = |table: Arc<Table>| async move { drop(table.refresh().await) };
            stream::iter(known).for_each_concurrent(TABLES_AT_ONCE, refresh).await;
        }));
        tokio::spawn(repeat(Arc::downgrade(self), COLLECT_EVERY, |catalog| async move {
            drop(catalog.collect_orphans(ORPHAN_AGE).await);
        }));
    }

    /// Looks at the store only if the version is not known, or the latest one is in doubt.
    pub async fn table(&self, name: &str, version: Version) -> Result<Arc<Snapshot>> {
        self.table_among(name, version, &|_| true).await
    }

    /// Like [`Self::table`], but an error suggests only a table that is visible.
    pub async fn table_among(
        &self,
        name: &str,
        version: Version,
        is_visible: Visible<'_>,
    ) -> Result<Arc<Snapshot>> {
        match self.tables.get(name).and_then(|table| table.known(version)) {
            Some(snapshot) => Ok(snapshot),
            // Boxed, so that the future of the common case stays small.
            None => Box::pin(self.look_up(name, version, is_visible)).await,
        }
    }

    async fn look_up(
        &self,
        name: &str,
        version: Version,
        is_visible: Visible<'_>,
    ) -> Result<Arc<Snapshot>> {
        if let Ok(table) = self.entry(name)
            && let Some(snapshot) = table.find(version).await?
        {
            return Ok(snapshot);
        }
        self.tables.retain(|_, table| table.exists() || Arc::strong_count(table) > 1);
        let hint = self.nearest(&name.to_lowercase(), is_visible).await;
        let hint = hint.map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default();
        Err(Error::NotFound(format!("there is no table named {name}{hint}")))
    }

    async fn nearest(&self, name: &str, is_visible: Visible<'_>) -> Option<String> {
        let mut names = self.store.table_names().await.ok()?;
        let distance = |other: &String| strsim::damerau_levenshtein(name, other);
        names.retain(|other| {
            name.len() <= MAX_NAME_BYTES && (1..=other.len().div_ceil(3)).contains(&distance(other))
        });
        names.retain(|other| is_visible(other));
        names.sort_by_cached_key(distance);
        for name in names {
            // A first load that was aborted leaves a directory but no table.
            if let Ok(Some(_)) = self.entry(&name).ok()?.find(Version::Latest).await {
                return Some(name);
            }
        }
        None
    }

    /// The latest version of every visible table, in order of name. No other is opened.
    pub async fn tables(&self, is_visible: Visible<'_>) -> Result<Vec<Arc<Snapshot>>> {
        let find = |name: String| async move { self.entry(&name)?.find(Version::Latest).await };
        let mut names = self.store.table_names().await?;
        names.retain(|name| is_visible(name));
        let found = stream::iter(names).map(find).buffered(TABLES_AT_ONCE);
        Ok(found.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    pub fn path_of(&self, snapshot: &Snapshot, file: &FileEntry) -> PathBuf {
        self.store.local_path(&store::data_file(&snapshot.id, &file.name))
    }

    /// What a load has to know before it writes files. Gives the table an id if it has none.
    pub async fn begin_load(&self, name: &str, request_id: Option<&str>) -> Result<Target> {
        self.entry(name)?.begin_load(request_id).await
    }

    /// An empty set of files for the table with this id.
    pub fn stage(&self, table_id: &str) -> Result<Staged> {
        Staged::new(self.store.clone(), table_id)
    }

    /// Adds `files`, which have the columns of `schema`, to a table, creating it if need be.
    pub async fn commit(
        &self,
        name: &str,
        schema: &Schema,
        request_id: Option<&str>,
        files: Staged,
    ) -> Result<Landed> {
        self.entry(name)?.commit(schema, request_id, files).await
    }

    fn entry(&self, name: &str) -> Result<Arc<Table>> {
        let name = table_name(name)?;
        let create = || Arc::new(Table::new(self.store.clone(), &name));
        Ok(self.tables.entry(name.clone()).or_insert_with(create).clone())
    }
}

/// The form of a name that the store uses. No such name can lead out of its directory.
pub fn table_name(name: &str) -> Result<String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_allowed) {
        return Ok(name.to_ascii_lowercase());
    }
    Err(Error::Invalid(format!(
        "\"{name:.MAX_NAME_BYTES$}\" is not a table name: use 1 to {MAX_NAME_BYTES} letters, digits \
         and underscores"
    )))
}

async fn repeat<F: Future<Output = ()>>(
    catalog: Weak<Catalog>,
    pause: Duration,
    work: impl Fn(Arc<Catalog>) -> F,
) {
    while let Some(catalog) = catalog.upgrade() {
        work(catalog).await;
        tokio::time::sleep(pause).await;
    }
}
