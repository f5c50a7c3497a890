//! Min/max, then bloom filters: first over a file's blocks, then over a surviving block's segments.

use std::ops::Range;

use tamis_common::{Control, Result};
use tamis_segment::{Footer, MappedFile};
use tamis_vector::{Predicate, ValueSet, Verdict, Zones, first_bits, set_bits};

use crate::holdings::HeldFile;

/// Some segments of one block: the unit of a scan's work.
#[derive(Clone, Copy, Debug)]
pub struct Morsel {
    /// Its position in the scan's files.
    pub file: u32,
    pub block: u32,
    /// A bit per segment of the block.
    pub segments: Verdict,
}

/// How many segments each pruner has dropped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pruned {
    pub by_min_max: u64,
    pub by_bloom: u64,
}

pub struct Pruner<'a> {
    pub predicate: &'a Predicate,
    pub has_probes: bool,
    pub control: &'a Control,
    pub file: &'a HeldFile,
    pub pruned: Pruned,
}

impl<'a> Pruner<'a> {
    /// Adds a morsel of all its segments for each block that may match.
    pub fn blocks(&mut self, file: u32, morsels: &mut Vec<Morsel>) -> Result<()> {
        let footer = self.file.footer();
        for first in (0..footer.block_count()).step_by(64) {
            let blocks = first..footer.block_count().min(first + 64);
            let verdict = self.judge(
                &blocks,
                |column| &footer.columns[column].block_zones,
                |mapped, column, set, mask| mapped.probe_blocks(column, set, first, mask),
                |mask| set_bits(mask).map(|bit| footer.segments_of(first + bit).len() as u64).sum(),
            )?;
            morsels.extend(set_bits(verdict.some).map(|bit| {
                let some = first_bits(footer.segments_of(first + bit).len());
                let all = if verdict.all >> bit & 1 == 1 { some } else { 0 };
                Morsel { file, block: (first + bit) as u32, segments: Verdict { some, all } }
            }));
        }
        Ok(())
    }

    /// Narrows a morsel from [`Self::blocks`] to the segments that may match.
    pub fn segments(&mut self, morsel: &mut Morsel) -> Result<()> {
        let (footer, block): (&Footer, _) = (self.file.footer(), morsel.block as usize);
        let segments = footer.segments_of(block);
        if segments.len() > 1 && morsel.segments.all != morsel.segments.some {
            morsel.segments = self.judge(
                &segments,
                |column| &footer.columns[column].segment_zones,
                |mapped, column, set, mask| mapped.probe_segments(column, set, block, mask),
                |mask| mask.count_ones().into(),
            )?;
        }
        Ok(())
    }

    fn judge(
        &mut self,
        zones: &Range<usize>,
        statistics: impl Fn(usize) -> &'a Zones,
        probe: impl Fn(&MappedFile<'_>, usize, &ValueSet, u64) -> tamis_segment::Result<u64>,
        segments_in: impl Fn(u64) -> u64,
    ) -> Result<Verdict> {
        /// Probing this many values in 64 filters can take a millisecond.
        const LONG_LIST: usize = 1024;
        let wanted = first_bits(zones.len());
        let by_min_max = self.predicate.judge(zones, wanted, &statistics, &mut |_, _, mask| mask);
        self.pruned.by_min_max += segments_in(wanted & !by_min_max.some);
        if !self.has_probes || by_min_max.some == by_min_max.all {
            return Ok(by_min_max);
        }

        let (mapped, mut failure) = (self.file.mapped()?, None);
        let checked_probe =
            |column, set: &ValueSet, mask| self.file.checked(probe(&mapped, column, set, mask));
        let by_bloom =
            self.predicate.judge(zones, by_min_max.some, &statistics, &mut |column, set, mask| {
                let kept = if set.len() < LONG_LIST {
                    checked_probe(column, set, mask)
                } else {
                    set_bits(mask).try_fold(0, |kept, bit| {
                        self.control.check()?;
                        Ok(kept | checked_probe(column, set, 1 << bit)?)
                    })
                };
                kept.map_err(|error| failure = Some(error)).unwrap_or(0)
            });
        self.pruned.by_bloom += segments_in(by_min_max.some & !by_bloom.some);
        failure.map_or(Ok(by_bloom), Err)
    }
}
