//! The files of one version, in groups that it shares with other versions. An edit rebuilds only
//! the groups that it touches.

use std::{
    iter, mem,
    sync::{Arc, LazyLock, OnceLock},
};

use roaring::RoaringBitmap;
use tamis_vector::{Kind, Predicate, Zones, first_bits, set_bits};

use super::file::NumberedFile;

/// What [`Predicate::judge`] takes at a time.
const GROUP_FILES: usize = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Files {
    pub numbers: RoaringBitmap,
    /// Wide enough that no sum of files overflows.
    pub rows: u128,
    pub segments: u128,
    pub bytes: u128,
    /// In order of number. None is empty.
    groups: Vec<Arc<Group>>,
}

#[derive(Debug)]
struct Group {
    /// Those of `files`, side by side for searching.
    numbers: Vec<u32>,
    files: Vec<Arc<NumberedFile>>,
    /// For each column that some file has, one zone per file. Made when a query first needs it.
    columns: Box<[OnceLock<Box<Zones>>]>,
}

impl Group {
    fn new(files: Vec<Arc<NumberedFile>>) -> Arc<Self> {
        let width = files.iter().map(|file| file.bounds.len()).max().unwrap_or(0);
        let columns = iter::repeat_with(OnceLock::new).take(width).collect();
        Arc::new(Self { numbers: files.iter().map(|file| file.number).collect(), files, columns })
    }

    fn last(&self) -> u32 {
        self.numbers[self.numbers.len() - 1]
    }

    /// A column keeps its kind in every version that holds a file with that column.
    fn zones(&self, column: usize, kind: Kind) -> &Zones {
        static ALL_NULL: LazyLock<[Zones; 2]> = LazyLock::new(|| {
            [Kind::Words, Kind::Texts].map(|kind| Zones::new(kind, [(None, true); GROUP_FILES]))
        });
        let gather = || Box::new(Zones::new(kind, self.files.iter().map(|file| file.zone(column))));
        match self.columns.get(column) {
            Some(zones) => zones.get_or_init(gather),
            None => &ALL_NULL[usize::from(kind == Kind::Texts)],
        }
    }
}

impl Files {
    pub fn get(&self, number: u32) -> Option<&Arc<NumberedFile>> {
        let group = self.groups.get(self.groups.partition_point(|group| group.last() < number))?;
        Some(&group.files[group.numbers.binary_search(&number).ok()?])
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<NumberedFile>> {
        self.groups.iter().flat_map(|group| &group.files)
    }

    pub fn prune(&self, predicate: &Predicate, kinds: &[Kind]) -> RoaringBitmap {
        let mut kept = RoaringBitmap::new();
        for group in &self.groups {
            let (count, zones) = (group.files.len(), |column| group.zones(column, kinds[column]));
            let verdict =
                predicate.judge(&(0..count), first_bits(count), &zones, &mut |_, _, mask| mask);
            kept.extend(set_bits(verdict.some).map(|bit| group.numbers[bit]));
        }
        kept
    }

    /// Passes over numbers that it does not hold.
    pub fn remove(&mut self, numbers: &RoaringBitmap) {
        if numbers.is_empty() {
            return;
        }
        self.numbers -= numbers;
        for group in mem::take(&mut self.groups) {
            if numbers.range_cardinality(group.numbers[0]..=group.last()) == 0 {
                self.push(group);
                continue;
            }
            let (gone, kept): (Vec<_>, Vec<_>) =
                group.files.iter().cloned().partition(|file| numbers.contains(file.number));
            for NumberedFile { file, .. } in gone.iter().map(Arc::as_ref) {
                self.rows -= u128::from(file.rows);
                self.segments -= u128::from(file.segments);
                self.bytes -= u128::from(file.bytes);
            }
            if !kept.is_empty() {
                self.push(Group::new(kept));
            }
        }
    }

    /// Joins small neighbours, so that groups stay about half full or more.
    fn push(&mut self, group: Arc<Group>) {
        let has_room = |last: &mut Arc<Group>| last.files.len() + group.files.len() <= GROUP_FILES;
        let before = self.groups.pop_if(has_room);
        let joined = before.map(|before| Group::new([&before.files[..], &group.files].concat()));
        self.groups.push(joined.unwrap_or(group));
    }

    /// `added` is in order of number, and has none of the numbers held.
    pub fn add(&mut self, added: &[Arc<NumberedFile>]) {
        let Some(first) = added.first() else { return };
        for NumberedFile { number, file, .. } in added.iter().map(Arc::as_ref) {
            self.numbers.insert(*number);
            self.rows += u128::from(file.rows);
            self.segments += u128::from(file.segments);
            self.bytes += u128::from(file.bytes);
        }
        // Only a restore reaches further back than the last group.
        let before = self.groups.partition_point(|group| group.last() < first.number);
        let reopened = self.groups.split_off(before.saturating_sub(1));
        let mut files: Vec<_> =
            reopened.iter().flat_map(|group| &group.files).chain(added).cloned().collect();
        files.sort_by_key(|file| file.number);
        self.groups.extend(files.chunks(GROUP_FILES).map(|files| Group::new(files.to_vec())));
    }
}
