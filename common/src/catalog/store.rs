//! Where things lie in the store, and the few calls that the catalog makes to it.

use std::{error::Error as StdError, io, iter, path::PathBuf, sync::Arc};

use bytes::Bytes;
use object_store::{
    ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, local::LocalFileSystem, path::Path,
};
use url::Url;

use super::table_name;
use crate::{Error, Result};

pub(super) struct Store {
    pub objects: Arc<dyn ObjectStore>,
    root: PathBuf,
}

pub(super) fn commit_file(table: &str, number: u64) -> Path {
    format!("tables/{table}/log/{number:020}.json").into()
}

pub(super) fn checkpoint_file(table: &str, first: u64, count: u64) -> Path {
    format!("tables/{table}/checkpoints/{first:020}-{count}.jsonl").into()
}

pub(super) fn data_directory(table_id: &str) -> Path {
    Path::from_iter(["data", table_id])
}

pub(super) fn data_file(table_id: &str, name: &str) -> Path {
    Path::from_iter(["data", table_id, name])
}

impl Store {
    pub fn open(location: &str) -> Result<Self> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::Invalid(format!("cannot use {location} as a store: {cause}"))
        };
        let directory = if location.contains("://") {
            let url = Url::parse(location).ok().filter(|url| url.scheme() == "file");
            let path = url.and_then(|url| url.to_file_path().ok());
            // The URL is left out, since it may hold a password.
            path.ok_or(Error::Invalid("the store must be a directory or a file:// URL".into()))?
        } else {
            PathBuf::from(location)
        };
        let root = std::fs::create_dir_all(&directory).and_then(|()| directory.canonicalize());
        let root = root.map_err(|error| unusable(&error))?;
        let objects = LocalFileSystem::new_with_prefix(&root).map_err(|error| unusable(&error))?;
        Ok(Self { objects: Arc::new(objects.with_fsync(true)), root })
    }

    pub fn local_path(&self, path: &Path) -> PathBuf {
        self.root.join(path.as_ref())
    }

    pub async fn read(&self, path: &Path) -> Result<Option<Bytes>> {
        match async { self.objects.get(path).await?.bytes().await }.await {
            Ok(bytes) => Ok(Some(bytes)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(failure("read", path, &error)),
        }
    }

    /// Writes an object durably and whole, unless another has the path. Says whether it did.
    pub async fn create(&self, path: &Path, bytes: Bytes) -> Result<bool> {
        match self.objects.put_opts(path, bytes.clone().into(), PutMode::Create.into()).await {
            Ok(_) => Ok(true),
            // A store that retries a request can collide with its own first attempt.
            Err(object_store::Error::AlreadyExists { .. }) => {
                Ok(self.read(path).await? == Some(bytes))
            }
            Err(error) => Err(failure("write", path, &error)),
        }
    }

    pub async fn delete(&self, path: &Path) -> Result<()> {
        match self.objects.delete(path).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(failure("delete", path, &error)),
        }
    }

    pub async fn objects_in(&self, directory: &Path) -> Result<Vec<ObjectMeta>> {
        Ok(self.list(directory).await?.objects)
    }

    /// The names that have a log, in order.
    pub async fn table_names(&self) -> Result<Vec<String>> {
        let directories = self.list(&"tables".into()).await?.common_prefixes;
        let mut names: Vec<String> = (directories.iter().filter_map(Path::filename))
            .filter_map(|name| table_name(name).ok().filter(|stored| stored == name))
            .collect();
        names.sort_unstable();
        Ok(names)
    }

    async fn list(&self, directory: &Path) -> Result<object_store::ListResult> {
        let listed = self.objects.list_with_delimiter(Some(directory)).await;
        listed.map_err(|error| failure("list", directory, &error))
    }
}

fn failure(verb: &str, path: &Path, error: &(dyn StdError + 'static)) -> Error {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let cause = iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    match cause.downcast_ref().map(io::Error::kind) {
        Some(StorageFull | QuotaExceeded | FileTooLarge) => {
            Error::TooLarge(format!("the store has no room for {path}: {cause}"))
        }
        _ => Error::Unavailable(format!("cannot {verb} {path} in the store: {cause}")),
    }
}
