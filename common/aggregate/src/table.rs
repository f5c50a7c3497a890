//! A hash table of groups: the key index, and one column of state per fold.

use std::sync::Arc;

use tamis_vector::{Kind, Vector, hash::KeyHasher};

use crate::{
    Budget, Error, Groups, Reservation, Result,
    fold::{Fold, State},
    groups::Decoder,
    index::GroupIndex,
    runs,
};

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub keys: Vec<Kind>,
    pub folds: Vec<Fold>,
}

pub(crate) struct Table {
    index: GroupIndex,
    states: Vec<State>,
    key_count: usize,
    reservation: Reservation,
}

impl Table {
    pub fn new(layout: &Layout, hasher: KeyHasher, budget: &Arc<Budget>) -> Self {
        Self {
            index: GroupIndex::new(&layout.keys, hasher),
            states: layout.folds.iter().map(|&fold| State::new(fold)).collect(),
            key_count: layout.keys.len(),
            reservation: Reservation::new(budget),
        }
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.index.heap_bytes() + self.states.iter().map(State::heap_bytes).sum::<usize>()
    }

    pub fn keys(&self) -> Vec<Vector> {
        self.index.keys()
    }

    pub fn add(&mut self, input: &Groups) -> Result<()> {
        if input.rows == 0 {
            return Ok(());
        }
        if self.index.is_overcrowded() {
            return Err(Error::Collisions);
        }
        let reduced = runs::reduce(input, self.states.iter().map(|state| state.fold));
        let input = reduced.as_ref().unwrap_or(input);
        let groups = self.index.assign(&input.keys, input.rows);
        for (state, input) in self.states.iter_mut().zip(&input.states) {
            state.add(self.index.len(), &groups, input.as_ref());
        }
        self.reservation.resize(self.heap_bytes())
    }

    /// Adds pages of whole pieces, as [`Groups::encode`] writes them.
    pub fn add_encoded<P: AsRef<[u8]>>(
        &mut self,
        pages: impl IntoIterator<Item = Result<P>>,
    ) -> Result<()> {
        let mut decoder = Decoder::new(self.key_count, self.states.len());
        let mut fold = |groups: &Groups| self.add(groups);
        for page in pages {
            decoder.decode(page?.as_ref(), &mut fold)?;
        }
        decoder.flush(&mut fold)
    }

    /// Leaves the table empty. Its reservation covers the result until the table is next used.
    pub fn drain(&mut self) -> Groups {
        let states = self.states.iter_mut().map(|state| Some(state.drain())).collect();
        Groups { rows: self.len(), keys: self.index.drain(), states }
    }
}
