//! A store that counts its calls, fails chosen ones, and can hold writes back.

use std::{
    fmt, io,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use futures::{StreamExt, stream::BoxStream};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, path::Path,
};
use parking_lot::Mutex;

use super::Fixture;
use crate::catalog::{Catalog, store::Store};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fault {
    /// The call does nothing.
    #[default]
    Refused,
    /// The call takes effect, and its reply is lost.
    Unanswered,
    /// A write takes effect, is retried, and meets itself.
    Repeated,
    /// A write is refused because of another that is under way, and never lands.
    Obstructed,
    DiskFull,
}

#[derive(Debug, Default)]
pub struct Faults {
    pub calls: AtomicUsize,
    /// Writes that have begun. They wait while `gate` is locked for writing.
    pub writes: AtomicUsize,
    pub gate: tokio::sync::RwLock<()>,
    plan: Mutex<(Range<usize>, Fault)>,
}

impl Faults {
    /// Counts calls from 0 again, and fails these.
    pub fn fail(&self, calls: Range<usize>, fault: Fault) {
        self.calls.store(0, SeqCst);
        *self.plan.lock() = (calls, fault);
    }

    async fn call<T>(&self, is_write: bool, call: impl Future<Output = Result<T>>) -> Result<T> {
        let (failing, fault) = self.plan.lock().clone();
        let number = self.calls.fetch_add(1, SeqCst);
        let is_due = failing.contains(&number);
        // Lets racing calls overtake each other, even in memory.
        for _ in 0..number % 5 {
            tokio::task::yield_now().await;
        }
        if is_write {
            self.writes.fetch_add(1, SeqCst);
            drop(self.gate.read().await);
        }
        let failure =
            |kind| Error::Generic { store: "faulty", source: Box::new(io::Error::from(kind)) };
        match fault {
            Fault::Refused if is_due => Err(failure(io::ErrorKind::TimedOut)),
            Fault::Unanswered if is_due => call.await.and(Err(failure(io::ErrorKind::TimedOut))),
            Fault::DiskFull if is_due && is_write => Err(failure(io::ErrorKind::StorageFull)),
            Fault::Repeated if is_due && is_write => {
                call.await.and(Err(Error::AlreadyExists { path: String::new(), source: "".into() }))
            }
            Fault::Obstructed if is_due && is_write => {
                Err(Error::AlreadyExists { path: String::new(), source: "".into() })
            }
            _ => call.await,
        }
    }
}

impl Fixture {
    pub async fn open_faulty(&self) -> (Arc<Catalog>, Arc<Faults>) {
        let mut store = Store::open(self.directory.path().to_str().unwrap()).await.unwrap();
        let (inner, faults) =
            (self.memory.clone().unwrap_or(store.objects), Arc::<Faults>::default());
        store.objects = Arc::new(FaultyStore { inner, faults: faults.clone() });
        (Catalog::new(store), faults)
    }
}

#[derive(Debug)]
struct FaultyStore {
    inner: Arc<dyn ObjectStore>,
    faults: Arc<Faults>,
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "faulty {}", self.inner)
    }
}

#[tonic::async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, path: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.faults.call(true, self.inner.put_opts(path, bytes, how)).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.faults.call(true, self.inner.put_multipart_opts(path, how)).await
    }

    async fn get_opts(&self, path: &Path, how: GetOptions) -> Result<GetResult> {
        self.faults.call(false, self.inner.get_opts(path, how)).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let faults = self.faults.clone();
        let pass = move |path| {
            let faults = faults.clone();
            async move { faults.call(false, async { path }).await }
        };
        self.inner.delete_stream(paths.then(pass).boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.faults.call(false, self.inner.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.faults.call(true, self.inner.copy_opts(from, to, how)).await
    }
}
