//! Hashes a block's group keys straight from their codes, without building a key.

use tamis_common::{
    Result,
    program::{Form, RowExpr},
};
use tamis_segment::{Chunk, Rows};
use tamis_vector::{
    Vector,
    hash::{KeyHasher, SEED},
};

use super::Block;

/// The hashes of this many rows stay in the first-level cache.
const SLICE_ROWS: usize = 2048;

enum Key<'a> {
    Stored(Chunk<'a>),
    Computed(Vector),
}

impl Block<'_> {
    /// Passes `visit` the key hashes of successive slices of `rows`, each with its first position.
    pub fn hash_keys(
        &self,
        keys: &[RowExpr],
        hasher: KeyHasher,
        rows: &Rows,
        mut visit: impl FnMut(&[u64], usize) -> Result<()>,
    ) -> Result<()> {
        let keys = keys.iter().map(|key| match key.form {
            Form::Column(column) if !key.compiled.data_type.is_floating() => {
                self.chunk(column).map(Key::Stored)
            }
            _ => self.key(key, rows).map(Key::Computed),
        });
        let (keys, mut hashes) = (keys.collect::<Result<Vec<_>>>()?, [0; SLICE_ROWS]);
        for first in (0..rows.len()).step_by(SLICE_ROWS) {
            let positions = first..rows.len().min(first + SLICE_ROWS);
            let (slice, hashes) = (rows.slice(positions.clone()), &mut hashes[..positions.len()]);
            hashes.fill(SEED);
            for key in &keys {
                match key {
                    Key::Stored(chunk) => chunk.absorb_into(&slice, hashes),
                    Key::Computed(vector) => vector.absorb_into(positions.clone(), hashes),
                }
            }
            hasher.finish(hashes);
            visit(hashes, first)?;
        }
        Ok(())
    }
}
