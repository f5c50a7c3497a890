//! What a server downloads, keeps and lets go of.

use std::{
    fs,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use futures::future::join_all;
use tamis_proto::v1::{DropRequest, table_service_client::TableServiceClient};
use tempfile::TempDir;
use tonic::Code;

use super::minio::{Minio, free_address, http_get};
use crate::harness::{Client, Layout, Process, assert_refused, eventually, request};

const FILES: usize = 6;
const ROWS: u64 = 120_000;
/// Keys are scattered, so only filters can prune by them. Each file has about 450 KB.
const KEY: &str = "value * 6700417 % 2147483647";
/// Reads every file, and each of its blocks.
const SCAN: &str = "SELECT COUNT(*), SUM(n) FROM t WHERE n % 2 = 0";
const SCANNED: [&str; 1] = ["60000 3599940000"];

/// One server, and a broker for it.
struct Node {
    client: Client,
    metrics: String,
    _processes: [Process; 2],
}

impl Node {
    fn start(minio: &Minio, cache: &TempDir, cache_size: &str) -> Self {
        let (metrics, mut command) = (free_address(), minio.server(cache.path(), cache_size));
        let server = Process::start(command.args(["--metrics-listen", &metrics]));
        let broker = Process::start(&mut minio.broker([server.address.as_str()]));
        Self { client: Client::new(&broker.address), metrics, _processes: [broker, server] }
    }

    /// Loading caches nothing.
    async fn with_table(cache_size: &str) -> (Minio, TempDir, Self) {
        let (minio, cache) = (Minio::start().await, TempDir::new().unwrap());
        let node = Self::start(&minio, &cache, cache_size);
        let select = format!(
            "SELECT value AS n, {KEY} AS k, value * value * 7919 AS other FROM range({ROWS})"
        );
        node.client.load_sql("t", Layout::new(100, ROWS as u32 / FILES as u32), &select).await;
        (minio, cache, node)
    }

    fn downloaded_bytes(&self) -> u64 {
        let page = http_get(&self.metrics, "/metrics").unwrap();
        let line = page.lines().find(|line| line.starts_with("tamis_cache_downloaded_bytes_total"));
        line.unwrap().rsplit(' ').next().unwrap().parse().unwrap()
    }
}

fn folder(cache: &Path) -> PathBuf {
    cache.join("tamis-cache-0")
}

/// The whole files in a server's cache.
pub fn copies(cache: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder(cache)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "seg")).collect()
}

fn size_of(paths: &[PathBuf]) -> u64 {
    paths.iter().map(|path| path.metadata().unwrap().len()).sum()
}

fn flip_middle_byte(path: &Path) {
    let bytes = fs::read(path).unwrap();
    let (middle, file) = (bytes.len() / 2, fs::File::options().write(true).open(path).unwrap());
    file.write_all_at(&[!bytes[middle]], middle as u64).unwrap();
}

#[tokio::test]
async fn a_file_is_downloaded_once_and_again_only_if_its_copy_is_damaged() {
    let (minio, cache, node) = Node::with_table("1GiB").await;
    for lines in join_all((0..8).map(|_| node.client.lines(SCAN))).await {
        assert_eq!(lines, SCANNED);
    }
    let kept = copies(cache.path());
    assert_eq!((kept.len(), node.downloaded_bytes()), (FILES, size_of(&kept)));

    drop(node);
    let damaged_bytes = size_of(&kept[..3]);
    flip_middle_byte(&kept[0]);
    fs::File::options().write(true).open(&kept[1]).unwrap().set_len(1000).unwrap();
    let unfinished = kept[2].with_extension("seg.part");
    fs::rename(&kept[2], &unfinished).unwrap();
    let node = Node::start(&minio, &cache, "1GiB");
    assert_eq!(node.client.lines(SCAN).await, SCANNED);
    assert_eq!(node.downloaded_bytes(), damaged_bytes);
    assert!(!unfinished.exists());

    let mut tables = TableServiceClient::new(node.client.channel());
    tables.drop(DropRequest { table: "t".into(), ..Default::default() }).await.unwrap();
    eventually("a dropped table leaves the cache", async || copies(cache.path()).is_empty()).await;
}

#[tokio::test]
async fn a_table_a_query_and_a_single_file_may_exceed_the_cache() {
    let (minio, cache, node) = Node::with_table("1MiB").await;
    for lines in join_all((0..3).map(|_| node.client.lines(SCAN))).await {
        assert_eq!(lines, SCANNED);
    }
    let top = "SELECT n / 7 AS g, SUM(n) AS s FROM t GROUP BY 1 ORDER BY s DESC LIMIT 1";
    assert_eq!(node.client.lines(top).await, ["17141 839930"]);
    assert!((1..=1 << 20).contains(&size_of(&copies(cache.path()))));

    drop(node);
    let node = Node::start(&minio, &cache, "1KiB");
    assert_eq!(node.client.lines(SCAN).await, SCANNED);
    assert_eq!(copies(cache.path()).len(), 1);
}

#[tokio::test]
async fn pruned_files_are_not_downloaded_and_an_outage_is_reported() {
    let (mut minio, cache, node) = Node::with_table("1GiB").await;
    let lookup = format!("SELECT n FROM t WHERE k = {}", 77_777u64 * 6_700_417 % 2_147_483_647);
    let answer = node.client.answer(&lookup).await;
    assert_eq!(answer.lines(), ["77777"]);
    assert_eq!(answer.stats.segments_total, ROWS / 100);
    assert_eq!(copies(cache.path()).len(), 1);
    assert_eq!(node.client.lines("SELECT k FROM t WHERE n = 1").await, ["6700417"]);
    assert_eq!(copies(cache.path()).len(), 2);

    minio.stop();
    assert_refused(node.client.run(request(SCAN)).await, Code::Unavailable, "store");
}

#[tokio::test]
async fn a_file_that_the_bucket_has_lost_is_named() {
    let (minio, _cache, node) = Node::with_table("1GiB").await;
    let first = |path: PathBuf| fs::read_dir(path).unwrap().next().unwrap().unwrap().path();
    let object = first(first(minio.drive.path().join("data/bucket/some/prefix/data")));
    fs::remove_dir_all(&object).unwrap();
    let name = object.file_name().unwrap().to_str().unwrap();
    assert_refused(node.client.run(request(SCAN)).await, Code::DataLoss, name);
}
