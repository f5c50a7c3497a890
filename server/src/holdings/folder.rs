//! The folder that holds one server's cached copies.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

const UNFINISHED: &str = ".part";

pub(super) struct Folder {
    pub path: PathBuf,
    /// Keeps other servers out until this process ends.
    _lock: File,
}

impl Folder {
    /// Takes the first numbered folder of `parent` that no running server has.
    pub fn claim(parent: &Path) -> io::Result<Self> {
        let mut number = 0;
        loop {
            let path = parent.join(format!("tamis-cache-{number}"));
            // Copies are as private as the bucket.
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            let lock = File::create(path.join("lock"))?;
            match lock.try_lock() {
                Ok(()) => return Ok(Self { path, _lock: lock }),
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    /// Where a copy is written, until it is whole.
    pub fn unfinished(&self, name: &str) -> PathBuf {
        self.path.join(format!("{name}{UNFINISHED}"))
    }

    /// The name and size of each copy that an earlier process finished, oldest first.
    pub fn recover(&self) -> io::Result<Vec<(String, u64)>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            let (name, facts) =
                (entry.file_name().to_string_lossy().into_owned(), entry.metadata()?);
            if name.ends_with(UNFINISHED) {
                fs::remove_file(entry.path())?;
            } else if name.contains(".seg") {
                found.push((facts.modified()?, name, facts.len()));
            }
        }
        found.sort_unstable();
        Ok(found.into_iter().map(|(_, name, size_bytes)| (name, size_bytes)).collect())
    }
}
