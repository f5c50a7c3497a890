//! Changes and checked queries while processes are killed, stopped, restarted, added and removed.
//!
//! Each round runs an append, a replace or a delete, a compaction and a few streams of queries, and
//! strikes once in their midst. No answer may be wrong, no acknowledged row lost and no deleted one
//! back. A call may fail only if the fault took its broker or the store. `TAMIS_TEST_CHAOS_FAULTS`
//! sets the number of rounds.

mod change;

use std::{
    fs,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use arrow::array::RecordBatch;
use rand::{
    Rng, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, SliceRandom},
};
use sysinfo::Signal;
use tamis_proto::v1::Diagnostics;
use tokio::time::sleep;

use self::change::Change;
use crate::{
    harness::{
        Client, Expected, LARGE, LARGE_UNBOUNDED, Oracle, PLAIN, Ranked, Relayed, data_files,
        eventually, seeds, setting,
    },
    rewriting::Writer,
};

const PLACES: usize = 4;
const CALLERS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    KillServer,
    DrainServer,
    RestartServer,
    HangServer,
    CutConnection,
    AddServer,
    KillBroker,
    LoseStore,
}

const FAULTS: [Fault; 8] = {
    use Fault::*;
    [
        KillServer,
        DrainServer,
        RestartServer,
        HangServer,
        CutConnection,
        AddServer,
        KillBroker,
        LoseStore,
    ]
};

/// One query for each way of fanning out and merging.
fn queries() -> Vec<(Ranked, Diagnostics)> {
    let query = |body: &str, limit: Option<usize>| Ranked {
        body: body.to_owned(),
        order: vec![(0, "DESC")],
        limit,
        offset: 0,
    };
    vec![
        (query("SELECT COUNT(*), SUM(v) FROM t", None), PLAIN),
        (query("SELECT COUNT(DISTINCT v) FROM t", None), LARGE),
        (query("SELECT SUM(v), k FROM t GROUP BY k", Some(5)), LARGE),
        (query("SELECT AVG(v), COUNT(*), k FROM t GROUP BY k", Some(5)), LARGE_UNBOUNDED),
        (query("SELECT v, k FROM t WHERE k < 50", Some(5)), PLAIN),
    ]
}

/// The rows that the table should hold, and the answers that they give.
struct Model {
    rows: RecordBatch,
    answers: Vec<Expected>,
}

impl Model {
    async fn new(rows: RecordBatch) -> Arc<Self> {
        let (oracle, mut answers) = (Oracle::new("t", &rows), Vec::new());
        for (query, _) in queries() {
            answers.push(oracle.expect(&query).await);
        }
        Arc::new(Self { rows, answers })
    }
}

#[derive(Default)]
struct Tally {
    answered: usize,
    failed: usize,
}

/// Runs every query once. Each answer must be right for one of the models.
async fn ask_all(client: &Client, models: &[Arc<Model>], may_fail: bool, tally: &mut Tally) {
    for (place, (query, diagnostics)) in queries().into_iter().enumerate() {
        let sql = query.sql();
        match client.run_with(&sql, diagnostics).await {
            Ok(answer) => {
                let checks = models.iter().map(|model| model.answers[place].check(&answer));
                let verdict = checks.reduce(Result::or).unwrap();
                verdict.unwrap_or_else(|fault| panic!("{sql}: {fault}"));
                tally.answered += 1;
            }
            Err(_) if may_fail => tally.failed += 1,
            Err(status) => panic!("{sql}: {status}"),
        }
    }
}

struct Run {
    rng: StdRng,
    cluster: Relayed,
    model: Arc<Model>,
    tally: Tally,
}

impl Run {
    async fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let cluster = Relayed::start(3, PLACES).await;
        let rows = change::create(&cluster, &mut rng).await;
        Self { rng, cluster, model: Model::new(rows).await, tally: Tally::default() }
    }

    async fn round(&mut self, number: usize, fault: Fault) {
        self.prepare_for(fault).await;
        let change = Change::random(number, &mut self.rng).await;
        let models =
            [self.model.clone(), Model::new(change.applied_to(&self.model.rows).await).await];
        let may_fail = matches!(fault, Fault::KillBroker | Fault::LoseStore);
        let is_over = Arc::new(AtomicBool::new(false));
        let callers = [(); CALLERS].map(|()| {
            let (client, models, is_over) = (self.cluster.clone(), models.clone(), is_over.clone());
            tokio::spawn(async move {
                let mut tally = Tally::default();
                while !is_over.load(Relaxed) && tally.failed == 0 {
                    ask_all(&client, &models, may_fail, &mut tally).await;
                }
                tally
            })
        });
        let changing = tokio::spawn({
            let (client, change) = (self.cluster.clone(), change.clone());
            async move {
                tokio::join!(change.send(&client), async { Writer::new(&client).compact().await })
            }
        });

        // The wait only varies where the fault lands; any length is fair.
        sleep(Duration::from_millis(self.rng.random_range(0..60))).await;
        self.strike(fault).await;
        let (changed, compacted) = changing.await.unwrap();
        is_over.store(true, Relaxed);
        for caller in callers {
            let tally = caller.await.unwrap();
            self.tally.answered += tally.answered;
            self.tally.failed += tally.failed;
        }

        assert!(may_fail || compacted.is_ok(), "the compaction failed: {compacted:?}");
        if let Err(status) = changed {
            assert!(may_fail, "the change failed: {status}");
            change.send(&self.cluster).await.unwrap();
        }
        let [_, model] = models;
        ask_all(&self.cluster, std::slice::from_ref(&model), false, &mut self.tally).await;
        self.model = model;
    }

    fn places(&self, running: bool) -> Vec<usize> {
        (0..PLACES).filter(|&place| self.cluster.servers[place].is_some() == running).collect()
    }

    /// Leaves a free place to add to, or a second healthy server to fall back on.
    async fn prepare_for(&mut self, fault: Fault) {
        if fault == Fault::AddServer && self.places(false).is_empty() {
            self.cluster.remove_server(self.rng.random_range(0..PLACES));
        } else if fault != Fault::AddServer && self.places(true).len() == 1 {
            self.cluster.start_server(*self.places(false).choose(&mut self.rng).unwrap());
        }
        for place in self.places(true) {
            self.cluster.wait_for_server(place).await;
        }
    }

    async fn strike(&mut self, fault: Fault) {
        let place = *self.places(fault != Fault::AddServer).choose(&mut self.rng).unwrap();
        let cluster = &mut self.cluster;
        match fault {
            Fault::KillServer => drop(cluster.remove_server(place)),
            Fault::DrainServer => {
                let mut server = cluster.remove_server(place);
                server.signal(Signal::Term);
                assert!(server.exit_status().await.success());
            }
            Fault::RestartServer => {
                cluster.remove_server(place);
                cluster.start_server(place);
            }
            Fault::HangServer => {
                let server = cluster.servers[place].as_ref().unwrap();
                server.signal(Signal::Stop);
                // Some wake before the broker has given up on them, and some after.
                sleep(Duration::from_millis(self.rng.random_range(0..2500))).await;
                server.signal(Signal::Continue);
            }
            Fault::CutConnection => {
                let (relay, bytes) = (&cluster.relays[place], self.rng.random_range(0..1000));
                relay.cut_after(bytes);
                let end = relay.reply_bytes() + bytes;
                eventually("the connection is cut", async || relay.reply_bytes() > end).await;
            }
            Fault::AddServer => {
                cluster.start_server(place);
                cluster.wait_for_server(place).await;
            }
            Fault::KillBroker => {
                cluster.broker.signal(Signal::Kill);
                cluster.replace_broker();
            }
            Fault::LoseStore => {
                let outage = Duration::from_millis(self.rng.random_range(0..300));
                hide_files(cluster.store.path(), outage).await;
            }
        }
    }
}

/// Hides the segment files for a while, as a store that wrongly answers "not found" would.
async fn hide_files(store: &Path, outage: Duration) {
    let mut files = data_files(store);
    // A failed load may take its own files away meanwhile.
    files.retain(|path| fs::rename(path, path.with_extension("hidden")).is_ok());
    sleep(outage).await;
    for path in files {
        fs::rename(path.with_extension("hidden"), path).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_fault_changes_an_answer_or_loses_a_row() {
    let rounds = setting("TAMIS_TEST_CHAOS_FAULTS", 2 * FAULTS.len() as u64) as usize;
    for seed in seeds(1) {
        let (mut run, mut faults) = (Run::new(seed).await, FAULTS);
        for number in 0..rounds {
            if number % faults.len() == 0 {
                faults.shuffle(&mut run.rng);
            }
            let fault = faults[number % faults.len()];
            println!("seed {seed}, round {number}: {fault:?}");
            run.round(number, fault).await;
        }
        let Tally { answered, failed } = run.tally;
        println!(
            "{rounds} faults: {answered} right answers, {failed} failures without a broker or store"
        );
    }
}
