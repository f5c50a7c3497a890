//! Objects that format 1 wrote. They are never regenerated: users' stores hold their like.

use super::*;
use crate::catalog::{
    checkpoint::Checkpoint,
    ledger::Ledger,
    record::Record,
    seal::{seal, unseal},
};

/// A claim, then a create, append, delete, alter, drop, and a restore of version 3.
const COMMITS: &str = include_str!("format_1/commits.jsonl");
/// After 25 more changes of settings.
const CHECKPOINT: &[u8] = include_bytes!("format_1/checkpoint.json");

#[test]
fn the_commits_and_checkpoint_of_format_1_mean_what_they_did() {
    let mut replayed = Ledger::new(TABLE);
    for line in COMMITS.split_inclusive('\n') {
        let (record, checksum) = unseal::<Record>(line.as_bytes()).unwrap();
        assert_eq!(seal(&record).unwrap().0, line.as_bytes());
        let versions = replayed.versions(&record).unwrap();
        replayed.advance(&record, checksum, &versions);
    }
    let loaded = unseal::<Checkpoint>(CHECKPOINT).unwrap().0.into_ledger(TABLE).unwrap();
    for (ledger, version) in [(replayed, 6), (loaded, 31)] {
        let (latest, city) = (&ledger.latest, Scalar::Text("Örebro".as_bytes()));
        assert_eq!((latest.version, latest.schema_version, latest.rows()), (version, 6, 1));
        assert_eq!(latest.schema.field(0).data_type(), &DataType::Int32);
        assert_eq!(latest.schema.field(4).data_type(), &DataType::new_list(DataType::Utf8, true));
        assert_eq!(latest.settings.time_column.as_deref(), Some("at"));
        assert_eq!(
            [latest.zone(1, 1), latest.zone(1, 3)],
            [(Some((city, city)), false), (None, true)]
        );
        assert!(latest.offsets().eq([("topic", 2)]));
        assert_eq!((ledger.requests.version_of("first"), ledger.retired.len()), (Some(2), 1));
    }
}
