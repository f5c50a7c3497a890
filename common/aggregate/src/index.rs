//! Numbers distinct keys in order of arrival.
//!
//! A batch is matched by hash alone, then checked against the real keys a column at a time, which
//! keeps every loop tight whatever the key's types. The rare row that fails goes round again.

use tamis_vector::{Kind, Vector, VectorBuilder, hash::KeyHasher, simd};

use crate::alike::Classes;

/// Rows matched between checks for growth.
const STRIDE_ROWS: usize = 512;
/// Few probes go past their first slot when at most one slot in this many is used.
const SLOTS_PER_GROUP: usize = 3;

pub(crate) struct GroupIndex {
    /// Open addressing. A slot is 0, or the hash's low 32 bits above one more than a group's number.
    slots: Vec<u64>,
    keys: Vec<VectorBuilder>,
    len: usize,
    hasher: KeyHasher,
}

#[inline(always)]
fn slot_of(hash: u64, group: usize) -> u64 {
    hash << 32 | (group as u64 + 1)
}

#[inline(always)]
fn could_match(slot: u64, hash: u64) -> bool {
    (slot >> 32) as u32 == hash as u32
}

impl GroupIndex {
    pub fn new(kinds: &[Kind], hasher: KeyHasher) -> Self {
        let keys = kinds.iter().map(|&kind| VectorBuilder::new(kind)).collect();
        Self { slots: Vec::new(), keys, len: 0, hasher }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether a hash that was narrowed on purpose has made probing too slow to stop in time.
    pub fn is_overcrowded(&self) -> bool {
        const GROUPS_PER_HASH: usize = 8192;
        (1..32).contains(&self.hasher.bits) && self.len >> self.hasher.bits > GROUPS_PER_HASH
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.slots) + self.keys.iter().map(VectorBuilder::heap_bytes).sum::<usize>()
    }

    /// Leaves the index empty, with its slots still allocated.
    pub fn drain(&mut self) -> Vec<Vector> {
        self.slots.fill(0);
        self.len = 0;
        self.keys.iter_mut().map(VectorBuilder::finish).collect()
    }

    pub fn keys(&self) -> Vec<Vector> {
        self.keys.iter().map(VectorBuilder::to_vector).collect()
    }

    /// The group of each row.
    pub fn assign(&mut self, keys: &[Vector], rows: usize) -> Vec<u32> {
        if keys.is_empty() {
            self.len = 1;
            return vec![0; rows];
        }
        let Some(Classes { mut of_row, count, used, examples }) = Classes::find(keys, rows) else {
            return self.assign_by_hash(keys, rows);
        };
        let mut group_of = vec![0; count];
        let distinct: Vec<Vector> = keys.iter().map(|key| key.take(&examples)).collect();
        for (&class, group) in used.iter().zip(self.assign_by_hash(&distinct, used.len())) {
            group_of[class as usize] = group;
        }
        of_row.iter_mut().for_each(|class| *class = group_of[*class as usize]);
        of_row
    }

    fn assign_by_hash(&mut self, keys: &[Vector], rows: usize) -> Vec<u32> {
        let hashes = self.hasher.hash(keys, rows);
        let (mut groups, mut new_rows) = (vec![0; rows], Vec::new());
        let strides = hashes.chunks(STRIDE_ROWS).zip(groups.chunks_mut(STRIDE_ROWS));
        for ((hashes, groups), first) in strides.zip((0..).step_by(STRIDE_ROWS)) {
            self.make_room(hashes.len());
            self.match_hashes(hashes, groups, first, &mut new_rows);
        }
        self.keys.iter_mut().zip(keys).for_each(|(stored, key)| stored.extend(key, &new_rows));

        if new_rows.len() < rows {
            let strays: Vec<u32> = self
                .keys
                .iter()
                .zip(keys)
                .flat_map(|(stored, key)| strays(stored, key, &groups))
                .collect();
            for row in strays.into_iter().map(|row| row as usize) {
                groups[row] = self.assign_exactly(keys, row, hashes[row]);
            }
        }
        groups
    }

    /// Finds or makes a group for each hash of a stride, and notes the rows that made one.
    fn match_hashes(
        &mut self,
        hashes: &[u64],
        groups: &mut [u32],
        first: u32,
        new_rows: &mut Vec<u32>,
    ) {
        let Some(mask) = self.slots.len().checked_sub(1) else { return };
        let slots = &mut self.slots[..=mask];
        // Most keys are in their first slot. With no branch on that, the cache misses overlap.
        let (mut missed, mut misses) = ([0u16; STRIDE_ROWS], 0);
        for ((&hash, group), row) in hashes.iter().zip(groups.iter_mut()).zip(0..) {
            let slot = slots[hash as u32 as usize & mask];
            *group = (slot as u32).wrapping_sub(1);
            missed[misses % STRIDE_ROWS] = row;
            misses += usize::from(!could_match(slot, hash) | (slot == 0));
        }

        let (mut made, known, mut len) = ([0u32; STRIDE_ROWS], self.len, self.len);
        for &row in &missed[..misses] {
            let hash = hashes[usize::from(row)];
            let mut at = hash as u32 as usize & mask;
            while (slots[at] != 0) & !could_match(slots[at], hash) {
                at = (at + 1) & mask;
            }
            // Whether a key is new is unpredictable, so nothing branches on it.
            let is_new = slots[at] == 0;
            slots[at] = std::hint::select_unpredictable(is_new, slot_of(hash, len), slots[at]);
            groups[usize::from(row)] = slots[at] as u32 - 1;
            made[(len - known) % STRIDE_ROWS] = first + u32::from(row);
            len += usize::from(is_new);
        }
        new_rows.extend_from_slice(&made[..len - known]);
        self.len = len;
    }

    #[cold]
    fn assign_exactly(&mut self, keys: &[Vector], row: usize, hash: u64) -> u32 {
        self.make_room(1);
        let mask = self.slots.len() - 1;
        let mut at = hash as u32 as usize & mask;
        while self.slots[at] != 0 {
            let group = self.slots[at] as u32 - 1;
            let same = |(stored, key): (&VectorBuilder, &Vector)| {
                stored.get(group as usize) == key.get(row)
            };
            if could_match(self.slots[at], hash) && self.keys.iter().zip(keys).all(same) {
                return group;
            }
            at = (at + 1) & mask;
        }
        self.slots[at] = slot_of(hash, self.len);
        self.keys.iter_mut().zip(keys).for_each(|(stored, key)| stored.push(key.get(row)));
        self.len += 1;
        self.len as u32 - 1
    }

    fn make_room(&mut self, more_groups: usize) {
        let wanted = (self.len + more_groups) * SLOTS_PER_GROUP;
        if wanted <= self.slots.len() {
            return;
        }
        let old = std::mem::replace(&mut self.slots, vec![0; wanted.next_power_of_two()]);
        let mask = self.slots.len() - 1;
        for used in simd::select(&old, 0, |slot| slot != 0) {
            let slot = old[used as usize];
            let mut at = (slot >> 32) as usize & mask;
            while self.slots[at] != 0 {
                at = (at + 1) & mask;
            }
            self.slots[at] = slot;
        }
    }
}

/// The rows that lack the stored key of their group.
fn strays(stored: &VectorBuilder, key: &Vector, groups: &[u32]) -> Vec<u32> {
    if let (Some(stored), None) = (stored.plain_words(), &key.nulls) {
        let pairs = groups.iter().zip(key.words());
        if pairs.fold(0, |bits, (&group, word)| bits | (stored[group as usize] ^ word)) == 0 {
            return Vec::new();
        }
    }
    let is_stray = |&row: &u32| stored.get(groups[row as usize] as usize) != key.get(row as usize);
    (0..groups.len() as u32).filter(is_stray).collect()
}
