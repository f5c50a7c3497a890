//! Several catalogs race random changes, each made against a version that may be stale. A plain
//! model then replays what landed in the order of its versions, and has to explain every outcome.

use std::collections::BTreeMap;

use futures::future::join_all;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::*;

const ROUNDS: usize = 120;

#[derive(Clone, Debug, Default, PartialEq)]
struct State {
    /// None, if there is no table.
    columns: Vec<&'static str>,
    /// The value of each file, by name.
    files: BTreeMap<String, i64>,
    offsets: BTreeMap<String, u64>,
    requests: BTreeSet<String>,
    changed: u64,
}

#[derive(Clone, Debug, Default)]
struct Change {
    operation: Operation,
    columns: Vec<&'static str>,
    add: BTreeMap<String, i64>,
    remove: Vec<String>,
    request_id: Option<String>,
    source: Option<v1::SourceOffset>,
    expected: Option<u64>,
    restored: u64,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Lands(State),
    Repeats,
    Fails,
}

/// `states` has one for each version, from 0.
fn judge(states: &[State], change: &Change) -> Verdict {
    use Operation::*;
    let (version, now) = (states.len() as u64, &states[states.len() - 1]);
    let source = change.source.as_ref().map(|it| (it, now.offsets.get(&it.name).copied()));
    if change.request_id.as_ref().is_some_and(|id| now.requests.contains(id))
        || source.is_some_and(|(source, held)| held >= Some(source.offset))
    {
        return Verdict::Repeats;
    }
    let is_expected = |expected| match expected {
        0 => now.columns.is_empty(),
        _ => (now.changed..version).contains(&expected),
    };
    let (has_more, has_fewer) =
        (change.columns.starts_with(&now.columns), now.columns.starts_with(&change.columns));
    let fits = match change.operation {
        Append => has_more || has_fewer,
        Replace => true,
        Restore => !states[change.restored as usize].columns.is_empty(),
        Drop => !now.columns.is_empty(),
        _ => has_fewer && change.remove.iter().all(|name| now.files.contains_key(name)),
    };
    let skips = source
        .is_some_and(|(it, held)| it.from_offset.is_some_and(|from| from != held.unwrap_or(0)));
    if !fits || skips || !change.expected.is_none_or(is_expected) {
        return Verdict::Fails;
    }
    let mut next = match change.operation {
        Drop => State::default(),
        Restore => states[change.restored as usize].clone(),
        Replace => State { columns: change.columns.clone(), files: BTreeMap::new(), ..now.clone() },
        Append if has_more => State { columns: change.columns.clone(), ..now.clone() },
        _ => now.clone(),
    };
    next.files.retain(|name, _| !change.remove.contains(name));
    next.files.extend(change.add.clone());
    next.requests.extend(change.request_id.clone());
    next.offsets.extend(source.map(|(source, _)| (source.name.clone(), source.offset)));
    let differs = next.files != now.files || next.columns != now.columns;
    next.changed = if differs && change.operation != Compact { version } else { now.changed };
    Verdict::Lands(next)
}

/// A change as a writer would make it who last saw `seen`. A restore needs no proposal.
async fn invent(
    catalog: &Catalog,
    seen: &Snapshot,
    rng: &mut StdRng,
) -> (Change, Option<Proposal>) {
    use Operation::*;
    let choices = [Append, Append, Append, Append, Append, Compact, Delete, Replace, Drop, Restore];
    let files: Vec<_> = seen.files().filter(|_| rng.random_bool(0.6)).collect();
    let operation = match *choices.choose(rng).unwrap() {
        Compact | Delete if files.is_empty() => Append,
        Restore if seen.version < 2 => Append,
        operation => operation,
    };
    let expected =
        rng.random_bool(0.2).then(|| seen.version.saturating_sub(rng.random_range(0..2)));
    let mut change = Change { operation, expected, ..Change::default() };
    let rows: i64 = files.iter().map(|(_, file)| file.rows as i64).sum();
    let values = match operation {
        Restore => {
            let back = if rng.random() { 3 } else { seen.version };
            change.restored =
                rng.random_range(seen.version.saturating_sub(back).max(1)..seen.version);
            return (change, None);
        }
        Compact => vec![rows],
        Delete => (rows > 1).then_some(rows - 1).into_iter().collect(),
        Drop => Vec::new(),
        _ => vec![rng.random_range(1..99); rng.random_range(1..3)],
    };
    let mut proposal = propose(catalog, operation, &values).await;
    if operation.only_rewrites() {
        let names = ["n", "s", "x", "y"].into_iter();
        change.columns = names.filter(|name| seen.schema.index_of(name).is_ok()).collect();
        change.remove = files.iter().map(|(_, file)| file.name.clone()).collect();
        proposal.remove = Removal::Files(files.iter().map(|(number, _)| number).collect());
    } else {
        let extra = [&[][..], &[], &[], &["x"], &["x", "y"], &["y"]].choose(rng).unwrap().to_vec();
        change.columns = [vec!["n", "s"], extra].concat();
    }
    if matches!(operation, Append | Replace) {
        change.request_id = rng.random_bool(0.3).then(|| rng.random_range(0..8).to_string());
        let name = rng.random_range(0..2).to_string();
        let held = seen.offsets().find(|(other, _)| *other == name).map_or(0, |(_, held)| held);
        let (offset, from_offset) =
            (held + rng.random_range(0..3), rng.random_bool(0.5).then_some(held));
        change.source =
            rng.random_bool(0.4).then_some(v1::SourceOffset { name, offset, from_offset });
    }
    change.add = proposal.add.files().map(|file| (file.name.clone(), file.rows as i64)).collect();
    let typed = |name| (name, if name == "s" { DataType::Utf8 } else { DataType::Int64 });
    proposal.schema = schema_of(&change.columns.iter().copied().map(typed).collect::<Vec<_>>());
    proposal.request_id = change.request_id.clone();
    proposal.source = change.source.clone();
    proposal.expected_version = expected;
    (change, Some(proposal))
}

async fn submit(catalog: &Catalog, change: &Change, proposal: Option<Proposal>) -> Result<Landed> {
    match proposal {
        Some(proposal) => catalog.commit(TABLE, proposal).await,
        None => catalog.restore(TABLE, change.restored, change.expected, &|_| true).await,
    }
}

/// Also reads every file of the version.
async fn compare(catalog: &Catalog, version: u64, state: &State, case: &str) {
    let found = catalog.table(TABLE, Version::Exactly(version)).await;
    if state.columns.is_empty() {
        return assert!(matches!(found, Err(Error::NotFound(_))), "{case}: version {version}");
    }
    let found = found.unwrap_or_else(|error| panic!("{case}: {error}"));
    let names = found.files().map(|(_, file)| file.name.clone());
    let files: BTreeMap<_, _> = names.zip(contents(catalog, &found).await).collect();
    let offsets = found.offsets().map(|(name, offset)| (name.to_owned(), offset)).collect();
    assert_eq!((&files, &offsets), (&state.files, &state.offsets), "{case}: version {version}");
    assert!(found.schema.fields().iter().map(|it| it.name()).eq(&state.columns), "{case}");
    assert_eq!(found.rows() as i64, files.values().sum::<i64>(), "{case}");
    let small = files.values().filter(|&&value| value <= 50).count();
    assert_eq!(files_between(&found, 0, 50).len(), small, "{case}");
}

/// Says how many changes landed, repeated and failed.
async fn race(seed: u64) -> [usize; 3] {
    let (mut rng, fixture) = (StdRng::seed_from_u64(seed), Fixture::in_memory());
    let mut catalogs = join_all((0..3).map(|_| fixture.open())).await;
    // Versions before `floor` may have been collected.
    let (mut states, mut floor, mut tally) = (vec![State::default()], 0, [0; 3]);
    for round in 0..ROUNDS {
        let (case, first) = (format!("seed {seed}, round {round}"), states.len());
        let mut racers = Vec::new();
        for _ in 0..rng.random_range(1..5) {
            let catalog = catalogs.choose(&mut rng).unwrap().clone();
            let seen = catalog.entry(TABLE).unwrap().latest();
            let seen = seen.unwrap_or_else(|| Arc::new(Snapshot::empty(TABLE, "")));
            racers.push((invent(&catalog, &seen, &mut rng).await, catalog));
        }
        let collector = rng.random_bool(0.04).then(|| catalogs.choose(&mut rng).unwrap());
        let collect = join_all(collector.map(|catalog| catalog.collect_as_of(in_days(8))));
        let run = join_all(racers.into_iter().map(|((change, proposal), catalog)| async move {
            (submit(&catalog, &change, proposal).await, change)
        }));
        let (mut outcomes, collected) = tokio::join!(run, collect);
        assert!(collected.iter().all(Result::is_ok), "{case}: {collected:?}");

        let made = |outcome: &Result<Landed>| {
            outcome.as_ref().ok().filter(|it| !it.is_repeat).map(|it| it.version)
        };
        outcomes.sort_by_key(|(outcome, _)| made(outcome).unwrap_or(u64::MAX));
        for (outcome, change) in &outcomes {
            let case = format!("{case}: {change:?} gave {outcome:?}");
            if let Some(version) = made(outcome) {
                let Verdict::Lands(next) = judge(&states, change) else { panic!("{case}") };
                assert_eq!(version, states.len() as u64, "{case}");
                states.push(next);
                tally[0] += 1;
                continue;
            }
            let verdict = if outcome.is_ok() { Verdict::Repeats } else { Verdict::Fails };
            let is_explained = match outcome {
                Err(Error::Unavailable(_)) => collector.is_some(),
                Err(Error::NotFound(_)) if change.operation == Operation::Restore => {
                    collector.is_some() || change.restored < floor
                }
                Err(Error::Internal(_) | Error::DataLoss(_)) => false,
                _ => (first..=states.len()).any(|end| judge(&states[..end], change) == verdict),
            };
            assert!(is_explained, "{case}");
            tally[1 + usize::from(outcome.is_err())] += 1;
        }

        let latest = states.len() as u64 - 1;
        floor = if collector.is_some() { latest } else { floor };
        if rng.random_bool(0.1) {
            catalogs[rng.random_range(0..3)] = fixture.open().await;
        }
        for version in [latest, rng.random_range(floor..=latest)] {
            let catalog = catalogs.choose(&mut rng).unwrap();
            compare(catalog, version, &states[version as usize], &case).await;
        }
    }
    catalogs[0].collect_as_of(in_days(8)).await.unwrap();
    assert_eq!(stored(&catalogs[0], "data").await, states[states.len() - 1].files.len());
    tally
}

#[tokio::test]
async fn fuzz_racing_catalogs_agree_with_a_model() {
    for seed in seeds(4) {
        let tally = race(seed).await;
        assert!(tally.iter().all(|&count| count > 0), "seed {seed}: {tally:?}");
    }
}
