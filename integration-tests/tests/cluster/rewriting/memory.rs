//! Rows that are small in a message or a file, and large once unpacked.

use std::{fs, sync::Arc};

use arrow::{
    array::{ArrayRef, DictionaryArray, Int8Array, Int64Array, RecordBatch, StringArray},
    ipc::{
        CompressionType, MetadataVersion,
        writer::{IpcWriteOptions, StreamWriter},
    },
};
use futures::stream;
use tamis_proto::v1::{LoadResponse, load_request::Step};
use tonic::{Code, Status};

use super::{Writer, plain};
use crate::harness::{Client, Cluster, Process, Shape, assert_refused};

/// Loads one message with so many batches of so many zeros.
async fn load_zeros(
    client: &Client,
    options: IpcWriteOptions,
    batches: usize,
    rows: usize,
) -> Result<LoadResponse, Status> {
    let zeros =
        RecordBatch::try_from_iter([("v", Arc::new(Int64Array::from(vec![0; rows])) as ArrayRef)])
            .unwrap();
    let mut writer =
        StreamWriter::try_new_with_options(Vec::new(), &zeros.schema(), options).unwrap();
    (0..batches).for_each(|_| writer.write(&zeros).unwrap());
    let message = Step::ArrowIpc(writer.into_inner().unwrap().into());
    client.load_steps(stream::iter([Step::Options(plain()), message, Step::Commit(true)])).await
}

fn peak_mib(process: &Process) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
}

#[tokio::test]
async fn a_compressed_message_is_unpacked_a_batch_at_a_time_within_the_limit() {
    let cluster = Cluster::with_shape(Shape { memory_limit: "32MiB", ..Shape::servers(1) });
    let zstd =
        IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD)).unwrap();
    let one_large = load_zeros(&cluster, zstd.clone(), 1, 1 << 22).await;
    assert_refused(one_large, Code::ResourceExhausted, "smaller batches");
    assert_eq!(load_zeros(&cluster, zstd, 16, 1 << 18).await.unwrap().rows, 1 << 22);
}

#[tokio::test]
async fn a_stream_without_markers_is_loaded_too() {
    let cluster = Cluster::start(1);
    let legacy = IpcWriteOptions::try_new(8, true, MetadataVersion::V4).unwrap();
    for options in [IpcWriteOptions::default(), legacy] {
        assert_eq!(load_zeros(&cluster, options, 1, 10).await.unwrap().rows, 10);
    }
}

#[tokio::test]
async fn a_merge_does_not_hold_many_files_of_long_texts() {
    let shape = Shape { memory_limit: "128MiB", ..Shape::servers(1) };
    let cluster = Cluster::with_shape(shape);
    let text = Arc::new(StringArray::from(vec!["x".repeat(20_000)]));
    let texts = DictionaryArray::new(Int8Array::from(vec![0; 800]), text);
    let rows = RecordBatch::try_from_iter([("s", Arc::new(texts) as ArrayRef)]).unwrap();
    for _ in 0..12 {
        Writer::new(&cluster).ingest_rows(plain(), &rows).await.unwrap();
    }
    let cluster = cluster.restart(Shape { memory_limit: "64MiB", ..shape });
    let count = "SELECT COUNT(*) FROM t WHERE length(s) = 20000";
    assert_eq!(cluster.lines(count).await, ["9600"]);
    let before = peak_mib(&cluster.broker);
    Writer::new(&cluster).compact().await.unwrap();
    let grown = peak_mib(&cluster.broker) - before;
    println!("the broker grew by {grown} MiB");
    assert!(grown < 128, "the broker grew by {grown} MiB");
    assert_eq!(cluster.lines(count).await, ["9600"]);
}
