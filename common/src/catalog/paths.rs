//! Where things lie in the store.

use object_store::path::Path;

const LOG_SUFFIX: &str = ".json";
pub(super) const FILE_SUFFIX: &str = ".seg";

/// The name of a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mark {
    /// The number of the first commit that it does not cover.
    pub next: u64,
    pub version: u64,
}

pub(super) fn commits(table: &str) -> Path {
    format!("tables/{table}/log").into()
}

pub(super) fn commit(table: &str, number: u64) -> Path {
    format!("{}/{number:020}{LOG_SUFFIX}", commits(table)).into()
}

pub(super) fn number_of(commit: &Path) -> Option<u64> {
    commit.filename()?.strip_suffix(LOG_SUFFIX)?.parse().ok()
}

pub(super) fn checkpoints(table: &str) -> Path {
    format!("tables/{table}/checkpoints").into()
}

pub(super) fn checkpoint(table: &str, Mark { next, version }: Mark) -> Path {
    format!("{}/{next:020}-{version}{LOG_SUFFIX}", checkpoints(table)).into()
}

pub(super) fn mark_of(checkpoint: &Path) -> Option<Mark> {
    let (next, version) = checkpoint.filename()?.strip_suffix(LOG_SUFFIX)?.split_once('-')?;
    Some(Mark { next: next.parse().ok()?, version: version.parse().ok()? })
}

/// Holds the number of a recent commit.
pub(super) fn last(table: &str) -> Path {
    format!("tables/{table}/last").into()
}

pub(super) fn data_directory(table_id: &str) -> Path {
    Path::from_iter(["data", table_id])
}

pub(super) fn data_file(table_id: &str, name: &str) -> Path {
    Path::from_iter(["data", table_id, name])
}
