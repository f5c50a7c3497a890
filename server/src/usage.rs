//! Measures how much room each column takes.

use std::ops::ControlFlow;

use tamis_common::{Allowance, Result, Spread};
use tamis_proto::{internal::FileSet, v1::ColumnDescription};

use crate::holdings::{HeldFile, Holdings};

/// One for each column of the table, without its name and type.
pub async fn measure(
    holdings: &Holdings,
    set: &FileSet,
    allowance: &Allowance,
) -> Result<Vec<ColumnDescription>> {
    let snapshot = holdings.snapshot(set).await?;
    let files = holdings.open(&snapshot, set, allowance).await?;
    let mut totals = vec![ColumnDescription::default(); snapshot.schema.fields().len()];
    // A block at a time, so that queries can overtake.
    let blocks_of = |(index, file): (usize, &HeldFile)| {
        (0..file.footer().block_count()).map(move |block| (index, block))
    };
    let blocks: Vec<_> = files.iter().map(AsRef::as_ref).enumerate().flat_map(blocks_of).collect();
    let (count, nothing) = (blocks.len(), totals.clone());
    let step = move |sums: &mut Option<Vec<_>>, index: usize| {
        let (file, block) = blocks[index];
        add_block(&files[file], block, sums.get_or_insert_with(|| nothing.clone()))?;
        Ok(ControlFlow::Continue(()))
    };
    for sums in allowance.for_each(Spread::Parallel, count, step).await? {
        totals.iter_mut().zip(sums).for_each(|(total, sum)| total.add_usage(sum));
    }
    Ok(totals)
}

fn add_block(file: &HeldFile, block: usize, sums: &mut [ColumnDescription]) -> Result<()> {
    let mapped = file.mapped()?;
    for (column, sum) in sums.iter_mut().enumerate() {
        let usage = file.checked(mapped.usage(column, block))?;
        sum.add_usage(ColumnDescription {
            data_bytes: usage.data_bytes,
            hash_bytes: usage.hash_bytes,
            filter_bytes: usage.filter_bytes,
            encodings: [(usage.encoding.to_owned(), 1)].into(),
            ..ColumnDescription::default()
        });
    }
    Ok(())
}
