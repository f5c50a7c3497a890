//! Numbers distinct keys in order of arrival.
//!
//! A batch is matched by hash alone, then checked against the real keys a column at a time, which
//! keeps every loop tight whatever the key's types. The rare row that fails goes round again.

use tamis_vector::{Kind, Texts, Values, Vector, VectorBuilder, hash::KeyHasher, simd};

/// Rows matched between checks for growth.
const STRIDE_ROWS: usize = 512;
/// Far enough ahead to hide a miss in the last-level cache.
const PREFETCH_ROWS: usize = 16;
/// Few probes go past their first slot when at most one slot in this many is used.
const SLOTS_PER_GROUP: usize = 3;
const UNSEEN: u32 = u32::MAX;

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
        let Some((mut cells, cell_count)) = small_domain(keys, rows) else {
            return self.assign_by_hash(keys, rows);
        };
        // Rows in one cell have one key, so only the first of each is looked up.
        let mut group_of = vec![UNSEEN; cell_count];
        for (row, &cell) in cells.iter().enumerate().rev() {
            group_of[cell as usize] = row as u32;
        }
        let used = simd::select(&group_of, 0, |row| row != UNSEEN);
        let first_rows = simd::gather(&group_of, &used);
        let distinct: Vec<Vector> = keys.iter().map(|key| key.take(&first_rows)).collect();
        for (&cell, group) in used.iter().zip(self.assign_by_hash(&distinct, used.len())) {
            group_of[cell as usize] = group;
        }
        cells.iter_mut().for_each(|cell| *cell = group_of[*cell as usize]);
        cells
    }

    fn assign_by_hash(&mut self, keys: &[Vector], rows: usize) -> Vec<u32> {
        let hashes = self.hasher.hash(keys, rows);
        let (mut groups, mut new_rows) = (vec![0; rows], vec![0; rows + 1]);
        let known = self.len;
        for start in (0..rows).step_by(STRIDE_ROWS) {
            let end = rows.min(start + STRIDE_ROWS);
            self.make_room(end - start);
            let (slots, mut len) = (&mut self.slots[..], self.len);
            let mask = slots.len() - 1;
            for row in start..end {
                if let Some(&later) = hashes.get(row + PREFETCH_ROWS) {
                    simd::prefetch(slots, later as u32 as usize & mask);
                }
                let hash = hashes[row];
                let mut at = hash as u32 as usize & mask;
                while (slots[at] != 0) & !could_match(slots[at], hash) {
                    at = (at + 1) & mask;
                }
                // Whether a key is new is unpredictable, so nothing branches on it.
                let is_new = slots[at] == 0;
                slots[at] = std::hint::select_unpredictable(is_new, slot_of(hash, len), slots[at]);
                groups[row] = slots[at] as u32 - 1;
                new_rows[len - known] = row as u32;
                len += usize::from(is_new);
            }
            self.len = len;
        }
        new_rows.truncate(self.len - known);
        self.keys.iter_mut().zip(keys).for_each(|(stored, key)| stored.extend(key, &new_rows));

        if new_rows.len() < rows && !self.keys.iter().zip(keys).all(|(s, k)| agree(s, k, &groups)) {
            for row in 0..rows {
                groups[row] = self.assign_exactly(keys, row, hashes[row]);
            }
        }
        groups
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

/// Whether every row has the stored key of its group.
fn agree(stored: &VectorBuilder, key: &Vector, groups: &[u32]) -> bool {
    match (stored.plain_words(), &key.nulls) {
        (Some(stored), None) => {
            let pairs = groups.iter().zip(key.words());
            pairs.fold(0, |bits, (&group, word)| bits | (stored[group as usize] ^ word)) == 0
        }
        _ => groups.iter().enumerate().all(|(row, &g)| stored.get(g as usize) == key.get(row)),
    }
}

/// Packs each row's key into a cell number, if there are fewer possible keys than rows.
fn small_domain(keys: &[Vector], rows: usize) -> Option<(Vec<u32>, usize)> {
    let mut cell_count = 1usize;
    let mut columns = Vec::with_capacity(keys.len());
    for key in keys {
        let (base, values) = match &key.values {
            Values::Words(words) => {
                let (min, max) = simd::min_max(words);
                (min, usize::try_from(max.abs_diff(min)).ok()?.checked_add(1)?)
            }
            Values::Texts(Texts { entries, codes: Some(_), .. }) => (0, entries.len()),
            Values::Texts(_) => return None,
        };
        let width = values.checked_add(usize::from(key.nulls.is_some()))?;
        columns.push((key, base, width as u32, cell_count as u32));
        cell_count = cell_count.checked_mul(width).filter(|&cells| cells < rows)?;
    }
    let mut cells = vec![0u32; rows];
    for (key, base, width, stride) in columns {
        let before = key.nulls.as_ref().map(|nulls| (nulls, cells.clone()));
        match &key.values {
            Values::Texts(Texts { codes: Some(codes), .. }) => {
                simd::update(&mut cells, codes, move |cell, code| cell + code * stride);
            }
            _ => simd::update(&mut cells, key.words(), move |cell, word| {
                cell + word.wrapping_sub(base) as u32 * stride
            }),
        }
        if let Some((nulls, before)) = before {
            (!nulls.inner())
                .set_indices()
                .for_each(|row| cells[row] = before[row] + (width - 1) * stride);
        }
    }
    Some((cells, cell_count))
}
