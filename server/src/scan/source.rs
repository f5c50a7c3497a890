//! A fragment's files and filter, and the pruning of all of them.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use tamis_common::{Allowance, Result, Spread, filter::Bound};
use tamis_proto::v1::Diagnostics;
use tamis_vector::Predicate;

use super::prune::{Filters, Morsel, Pruner};
use crate::{
    holdings::{self, HeldFile},
    probe::INLINE_PROBES,
};

pub struct Source {
    pub files: Vec<Arc<HeldFile>>,
    pub filter: Bound,
    /// Stands in for the filter, and rules nothing out, when pruning is switched off.
    unjudged: Option<Predicate>,
    probes: usize,
    filters: Filters,
    pub by_min_max: AtomicU64,
    pub by_bloom: AtomicU64,
    /// In files that their filters ruled out before they were fetched.
    pub unfetched_segments: u64,
}

impl Source {
    pub async fn new(
        files: Vec<Arc<HeldFile>>,
        filter: Bound,
        allowance: &Allowance,
        diagnostics: &Diagnostics,
    ) -> Result<Self> {
        let unjudged = diagnostics.no_pruning.then_some(Predicate::Opaque(0));
        let judged = unjudged.as_ref().unwrap_or(&filter.predicate);
        let (files, unfetched_segments) = holdings::sift(files, judged, allowance).await?;
        let probes = judged.probes();
        if probes > 0 {
            holdings::fetch(&files).await?;
        }
        let filters = match probes {
            0 => Filters::None,
            _ if diagnostics.flat_filters => Filters::SegmentsOnly,
            _ => Filters::Tiered,
        };
        Ok(Self {
            filters,
            files,
            filter,
            unjudged,
            probes,
            by_min_max: 0.into(),
            by_bloom: unfetched_segments.into(),
            unfetched_segments,
        })
    }

    /// Whether no file could make a thread wait for the store.
    fn is_local(&self) -> bool {
        self.files.iter().all(|file| file.is_local())
    }

    pub fn prune<T>(
        &self,
        allowance: &Allowance,
        file: u32,
        prune: impl FnOnce(&mut Pruner<'_>) -> Result<T>,
    ) -> Result<T> {
        let predicate = self.unjudged.as_ref().unwrap_or(&self.filter.predicate);
        let mut pruner =
            Pruner::new(predicate, self.filters, &allowance.control, &self.files[file as usize])?;
        let result = prune(&mut pruner);
        self.by_min_max.fetch_add(pruner.pruned.by_min_max, Relaxed);
        self.by_bloom.fetch_add(pruner.pruned.by_bloom, Relaxed);
        result
    }

    /// With `to_segments` false, morsels are whole blocks.
    pub async fn morsels(
        self: Arc<Self>,
        allowance: &Allowance,
        diagnostics: &Diagnostics,
        to_segments: bool,
    ) -> Result<Vec<Morsel>> {
        /// Enough steps to share out evenly, and few enough that tiny files cost little each.
        const STEPS: usize = 256;
        let may_inline = !diagnostics.assume_large && (self.probes == 0 || self.is_local());
        let spread = match self.files.len().saturating_mul(self.probes) {
            probes if probes <= INLINE_PROBES && may_inline => Spread::Inline,
            _ if diagnostics.serial_pruning => Spread::Serial,
            _ => Spread::Parallel,
        };
        let (count, worker) = (self.files.len(), allowance.clone());
        let files_per_step = count.div_ceil(STEPS).max(1);
        let step = move |morsels: &mut Option<Vec<Morsel>>, step: usize| {
            let morsels = morsels.get_or_insert_default();
            for file in (step * files_per_step..count).take(files_per_step) {
                self.prune(&worker, file as u32, |pruner| {
                    let known = morsels.len();
                    pruner.blocks(file as u32, to_segments, morsels)?;
                    if !to_segments {
                        return Ok(());
                    }
                    morsels[known..].iter_mut().try_for_each(|morsel| pruner.segments(morsel))
                })?;
            }
            Ok(ControlFlow::Continue(()))
        };
        let mut morsels =
            allowance.for_each(spread, count.div_ceil(files_per_step), step).await?.concat();
        morsels.retain(|morsel| morsel.segments.some != 0);
        morsels.sort_by_key(|morsel| morsel.file);
        Ok(morsels)
    }
}
