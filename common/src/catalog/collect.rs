//! Deletes the files that a crash left outside every commit.
//!
//! Age only suggests that a file is an orphan: its load may be paused. So the file is first
//! condemned by a commit. The log orders that and the load's own commit, and the later one fails.

use std::{
    collections::HashSet,
    fs, io,
    path::Path,
    time::{Duration, SystemTime},
};

use super::{
    Catalog,
    record::Change,
    staged::FILE_SUFFIX,
    store::{data_directory, data_file},
    table::Table,
};
use crate::Result;

impl Catalog {
    /// Deletes the files that are older than `age` and in no commit, and says how many there were.
    /// A table that cannot be read keeps its files, and does not hold up the others.
    pub async fn collect_orphans(&self, age: Duration) -> Result<usize> {
        let cutoff = SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH);
        let mut outcomes = Vec::new();
        for name in self.store.table_names().await? {
            outcomes.push(self.collect_from(&*self.entry(&name)?, cutoff).await);
        }
        outcomes.into_iter().sum()
    }

    async fn collect_from(&self, table: &Table, cutoff: SystemTime) -> Result<usize> {
        table.refresh().await?;
        let Some(table_id) = table.ledger.lock().await.head.table_id.clone() else { return Ok(0) };
        let directory = data_directory(&table_id);
        let old = (self.store.objects_in(&directory).await?.into_iter())
            .filter(|object| SystemTime::from(object.last_modified) <= cutoff)
            .filter_map(|object| object.location.filename().map(str::to_owned))
            .filter(|name| name.ends_with(FILE_SUFFIX));
        let orphans = condemn(table, old.collect()).await?;
        for name in &orphans {
            self.store.delete(&data_file(&table_id, name)).await?;
        }
        let local = self.store.local_path(&directory);
        let unfinished = tokio::task::spawn_blocking(move || delete_unfinished(&local, cutoff));
        Ok(orphans.len() + unfinished.await?.unwrap_or(0))
    }
}

/// Condemns those of `files` that no load has committed, and returns them.
async fn condemn(table: &Table, mut files: HashSet<String>) -> Result<HashSet<String>> {
    let mut ledger = table.ledger.lock().await;
    table.catch_up(&mut ledger).await?;
    if let Some(latest) = &ledger.latest {
        for number in 0..latest.file_count() {
            files.remove(&latest.file(number).name);
        }
    }
    let new: Vec<String> = files.difference(&ledger.condemned).cloned().collect();
    if !new.is_empty()
        && table.try_append(&mut ledger, Change::Condemn { files: new }).await?.is_some()
    {
        // The commit that came first may hold some of them. The next collection looks again.
        files.clear();
    }
    Ok(files)
}

/// A directory store writes to `<name>#<number>` first, and hides such files from its listings.
/// No commit can name one, and a paused writer that loses its own fails.
fn delete_unfinished(directory: &Path, cutoff: SystemTime) -> io::Result<usize> {
    let (marker, mut count) = (format!("{FILE_SUFFIX}#"), 0);
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let is_unfinished = entry.file_name().to_string_lossy().contains(&marker);
        if is_unfinished && entry.metadata()?.modified()? <= cutoff {
            fs::remove_file(entry.path())?;
            count += 1;
        }
    }
    Ok(count)
}
