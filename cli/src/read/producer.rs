//! Blocking work that hands over its results one by one, and a way to run much of it side by side.

use anyhow::{Context, Result, anyhow};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::{sync::mpsc, task};
use tokio_stream::wrappers::ReceiverStream;

/// Enough for a producer to finish a typical Parquet row group before its turn comes.
const QUEUED_PER_PRODUCER: usize = 32;

pub type Emit<'a, T> = &'a mut dyn FnMut(T) -> Result<()>;
pub type Producer<T> = Box<dyn FnOnce(Emit<T>) -> Result<()> + Send>;

pub fn single<T>(make: impl FnOnce() -> Result<T> + Send + 'static) -> Producer<T> {
    Box::new(|emit| emit(make()?))
}

/// All results in order, while `ahead` later producers already run. Dropping the stream stops them.
pub fn in_parallel<T: Send + 'static>(
    producers: Producer<Producer<T>>,
    ahead: usize,
) -> impl Stream<Item = Result<T>> {
    let start_all: Producer<_> = Box::new(|emit| {
        producers(&mut |producer| emit(on_own_thread(producer, QUEUED_PER_PRODUCER).boxed()))
    });
    on_own_thread(start_all, ahead).try_flatten()
}

fn on_own_thread<T: Send + 'static>(
    producer: Producer<T>,
    queued: usize,
) -> impl Stream<Item = Result<T>> + Send {
    let (sender, receiver) = mpsc::channel(queued);
    let thread = task::spawn_blocking(move || {
        producer(&mut |item| sender.blocking_send(item).map_err(|_| anyhow!("the load has ended")))
    });
    // A closed queue alone would make a producer that failed look like one that finished.
    let failure = stream::once(thread).filter_map(|outcome| async {
        outcome.context("reading failed").and_then(|read| read).err().map(Err)
    });
    ReceiverStream::new(receiver).map(Ok).chain(failure)
}
