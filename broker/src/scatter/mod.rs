//! Runs one fragment on the servers and merges their answers.
//!
//! An attempt fixes which server reads which files. If a server is lost, all of the attempt's state
//! is dropped and a new one starts, so each file counts exactly once.

mod attempt;
mod grouped;
mod link;
mod output;
mod ranked;
mod summary;

use std::{sync::Arc, time::Instant};

use arrow::array::{ArrayRef, RecordBatch};
use futures::{FutureExt, StreamExt, stream::BoxStream};
use roaring::RoaringBitmap;
use tamis_common::{
    Error, Result, Spread, catalog::Snapshot, expr::encode_values, program::Program,
};
use tamis_proto::internal::Start;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::{
    cluster::{Cluster, Member},
    query::{Query, ScanReport},
};
use attempt::Attempt;
pub use link::IdleStreams;
use output::Output;

/// Enough to outlast several servers failing in turn, and few enough to give up on a lasting fault.
const ATTEMPTS: usize = 8;
/// This many files, with an operand value counting as 64, are judged quicker than the pool could be asked to.
const INLINE_JUDGEMENTS: usize = 64 << 10;

pub struct Scan {
    pub snapshot: Arc<Snapshot>,
    pub program: Arc<Program>,
    pub operands: Vec<ArrayRef>,
}

/// The fragment's outputs: final, in order, and no more than its limit.
pub fn run(
    cluster: Arc<Cluster>,
    query: Arc<Query>,
    scan: Scan,
) -> BoxStream<'static, Result<RecordBatch>> {
    let (sender, receiver) = mpsc::channel(1);
    let work = async move {
        let output = Output::new(scan.program.clone(), sender);
        query.allowance.control.guard(drive(&cluster, &query, &scan, &output)).await
    };
    let failure = work.into_stream().filter_map(|result| std::future::ready(result.err().map(Err)));
    futures::stream::select(ReceiverStream::new(receiver).map(Ok), failure).boxed()
}

/// The files that min/max statistics cannot rule out.
async fn surviving_files(query: &Query, scan: &Scan) -> Result<RoaringBitmap> {
    let (snapshot, program, operands) =
        (scan.snapshot.clone(), scan.program.clone(), scan.operands.clone());
    if program.fragment.limit == Some(0) {
        return Ok(RoaringBitmap::new());
    }
    if query.diagnostics.no_pruning {
        return Ok(snapshot.prune(&tamis_vector::Predicate::ALWAYS));
    }
    let values: usize = operands.iter().map(|operand| operand.len()).sum();
    let is_quick = 64 * values + snapshot.live().len() as usize <= INLINE_JUDGEMENTS;
    let prune = move || Ok(snapshot.prune(&program.filter.bind(&operands)?.predicate));
    query.allowance.call(if is_quick { Spread::Inline } else { Spread::Serial }, prune).await
}

async fn drive(cluster: &Cluster, query: &Query, scan: &Scan, output: &Output) -> Result<()> {
    let (started, snapshot) = (Instant::now(), &scan.snapshot);
    let pruning = query.span.child("prune files");
    let summary = summary::of(query, scan).await?;
    let files =
        if summary.is_some() { RoaringBitmap::new() } else { surviving_files(query, scan).await? };
    drop(pruning);
    let mut report = ScanReport { table: snapshot.name.clone(), ..ScanReport::default() };
    if files.len() < snapshot.live().len() {
        let pruned = snapshot.segments()
            - files.iter().map(|file| snapshot.file(file).segments).sum::<u64>();
        (report.broker.segments_total, report.broker.segments_pruned_by_min_max) = (pruned, pruned);
    }
    report.broker.prune_micros = started.elapsed().as_micros() as u64;
    if let Some(summary) = summary {
        query.scans.lock().push(report);
        output.push(summary).await?;
        return output.flush().await;
    }
    let start = Start {
        fragment: scan.program.encoded.clone(),
        operands: scan.operands.iter().map(encode_values).collect::<Result<_>>()?,
        diagnostics: Some(query.diagnostics),
        ..Start::default()
    };

    let (mut avoided, mut attempts_left) = (Vec::<Arc<Member>>::new(), ATTEMPTS);
    loop {
        let shares =
            query.span.child("route").around(cluster.route(snapshot, &files, &avoided)).await?;
        let mut attempt = Attempt::new(query, scan, &start, shares, &mut report);
        let result = attempt.run(output).await;
        let failed = attempt.end();
        attempts_left -= 1;
        match result {
            Ok(()) => {
                query.scans.lock().push(report);
                return output.flush().await;
            }
            Err(Error::Unavailable(cause)) if attempts_left > 0 && output.take_back() => {
                query.note_retry(&report.table, &cause);
                report.rounds.push(format!("start again: {cause}"));
                failed.iter().for_each(|member| member.suspect());
                avoided.extend(failed);
                // A server that failed once is still a better bet than none.
                if cluster.healthy().iter().all(|member| member.is_among(&avoided)) {
                    avoided.clear();
                    tokio::time::sleep(std::time::Duration::from_millis(
                        10 << (ATTEMPTS - attempts_left),
                    ))
                    .await;
                }
            }
            Err(error) => return Err(error),
        }
    }
}
