//! Two brokers append, delete, replace and compact at once, under queries.
//!
//! Each change and each answer names its version. Afterwards the changes are replayed in that
//! order, and every answer must be exactly what its version held.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    ops::Range,
    sync::Arc,
};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, TimestampSecondArray};
use futures::{future::join_all, join};
use rand::{Rng, SeedableRng, rngs::StdRng};
use tamis_proto::v1::LoadOptions;
use tonic::Code;

use super::{Writer, daily, replacing};
use crate::harness::{Client, Cluster, seeds, sized};

const HOURS: u64 = 72;
const QUERY: &str = "SELECT id % 5, COUNT(*), SUM(id) FROM t GROUP BY 1 ORDER BY 1";

#[derive(Clone, Copy)]
struct Row {
    id: u64,
    hour: u64,
}

/// An append, a replace or a delete.
#[derive(Default)]
struct Change {
    removed_ids: Vec<u64>,
    removed_hours: Range<u64>,
    added: Vec<Row>,
}

struct Race {
    rng: RefCell<StdRng>,
    next_id: Cell<u64>,
    changes: RefCell<Vec<(u64, Change)>>,
    answers: RefCell<Vec<(u64, Vec<String>)>>,
    is_over: Cell<bool>,
}

impl Race {
    fn draw(&self, range: Range<u64>) -> u64 {
        self.rng.borrow_mut().random_range(range)
    }

    async fn load(&self, writer: &Writer, replaced_hours: Option<Range<u64>>) {
        let hours = replaced_hours.clone().unwrap_or(0..HOURS);
        let row = |_| Row {
            id: self.next_id.replace(self.next_id.get() + 1),
            hour: self.draw(hours.clone()),
        };
        let added: Vec<_> = (0..self.draw(1..30)).map(row).collect();
        let ids = Int64Array::from_iter_values(added.iter().map(|row| row.id as i64));
        let times =
            TimestampSecondArray::from_iter_values(added.iter().map(|row| row.hour as i64 * 3600));
        let rows = RecordBatch::try_from_iter([
            ("id", Arc::new(ids) as ArrayRef),
            ("at", Arc::new(times)),
        ]);
        let replace = replaced_hours.as_ref().and_then(|hours| replacing(hours.start, hours.end));
        let loaded = writer.ingest_rows(LoadOptions { replace, ..daily() }, &rows.unwrap()).await;
        let change = Change {
            removed_hours: replaced_hours.unwrap_or_default(),
            added,
            ..Change::default()
        };
        self.changes.borrow_mut().push((loaded.unwrap().version, change));
    }

    /// Names only rows that have been acknowledged, since a delete need not see the others.
    async fn delete(&self, writer: &Writer) {
        let ids =
            |(_, change): &(u64, Change)| Vec::from_iter(change.added.iter().map(|row| row.id));
        let known: Vec<u64> = self.changes.borrow().iter().flat_map(ids).collect();
        let pick = |_| known[self.draw(0..known.len() as u64) as usize];
        let removed_ids: Vec<_> = (0..8).map(pick).collect();
        let list: Vec<_> = removed_ids.iter().map(u64::to_string).collect();
        let version = writer.delete(&format!("id IN ({})", list.join(", "))).await.unwrap().version;
        self.changes.borrow_mut().push((version, Change { removed_ids, ..Change::default() }));
    }

    async fn change(&self, broker: &Client) {
        let writer = Writer::new(broker);
        for _ in 0..sized(8, 300) {
            match self.draw(0..4) {
                0 => self.delete(&writer).await,
                1 => {
                    let from = self.draw(0..HOURS - 10);
                    self.load(&writer, Some(from..from + 10)).await;
                }
                _ => self.load(&writer, None).await,
            }
        }
    }

    /// Returns the number of files that it merged.
    async fn compact(&self, broker: &Client) -> u64 {
        let mut files = 0;
        while !self.is_over.get() {
            match Writer::new(broker).compact().await {
                Ok(done) => files += done.files_removed,
                Err(status) => assert_eq!(status.code(), Code::Aborted, "{status}"),
            }
        }
        files
    }

    async fn ask(&self, broker: &Client) {
        let answer = broker.answer(QUERY).await;
        self.answers.borrow_mut().push((answer.versions["t"], answer.lines()));
    }

    fn expected_at(&self, version: u64) -> Vec<String> {
        let mut changes = self.changes.borrow_mut();
        changes.sort_by_key(|(version, _)| *version);
        let mut rows = Vec::<Row>::new();
        for (_, change) in changes.iter().filter(|(landed, _)| *landed <= version) {
            rows.retain(|row| {
                !change.removed_ids.contains(&row.id) && !change.removed_hours.contains(&row.hour)
            });
            rows.extend(&change.added);
        }
        let mut groups = BTreeMap::<u64, (u64, u64)>::new();
        for row in rows {
            let (count, sum) = groups.entry(row.id % 5).or_default();
            (*count, *sum) = (*count + 1, *sum + row.id);
        }
        groups.iter().map(|(key, (count, sum))| format!("{key} {count} {sum}")).collect()
    }
}

#[tokio::test]
async fn every_answer_is_right_for_its_version() {
    for seed in seeds(1) {
        let cluster = Cluster::start(2);
        let (_process, other) = cluster.another_broker();
        let brokers = [&*cluster, &other];
        let race = Race {
            rng: RefCell::new(StdRng::seed_from_u64(seed)),
            next_id: Cell::default(),
            changes: RefCell::default(),
            answers: RefCell::default(),
            is_over: Cell::default(),
        };
        race.load(&Writer::new(&cluster), None).await;
        let changing = async {
            join_all(brokers.iter().chain(&brokers).map(|broker| race.change(broker))).await;
            race.is_over.set(true);
        };
        let asking = async |broker| {
            while !race.is_over.get() {
                race.ask(broker).await;
            }
        };
        let compacting = join_all(brokers.map(|broker| race.compact(broker)));
        let ((), merged, _) = join!(changing, compacting, join_all(brokers.map(asking)));
        Writer::new(&cluster).compact().await.unwrap();
        race.ask(&cluster).await;

        let answers = race.answers.take();
        for (version, lines) in &answers {
            assert_eq!(*lines, race.expected_at(*version), "seed {seed}, version {version}");
        }
        let merged: u64 = merged.iter().sum();
        println!("seed {seed}: {} right answers, {merged} files merged", answers.len());
        assert!(merged > 0);
    }
}
