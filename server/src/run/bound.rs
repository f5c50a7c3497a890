//! The passes that score buckets of keys, reading hashes and at most one other column.

use std::{ops::ControlFlow, sync::Arc};

use tamis_aggregate::bound::{Leaders, Measure, RepeatWriter, Repeats, Sketch, Totals};
use tamis_common::{
    Error, Result, Spread,
    program::{Measured, Shortcut},
};
use tamis_proto::internal::{self, Reply, reply::Outcome};

use super::{exchange::Shards, replies::ending};
use crate::scan::Scan;

pub fn reply_with(leaders: Leaders) -> Reply {
    let (buckets, scores) = leaders.entries.into_iter().unzip();
    ending(Outcome::Leaders(internal::Leaders {
        buckets,
        scores,
        rest: leaders.rest,
        typical: leaders.typical,
    }))
}

pub async fn sketch(scan: &Arc<Scan>, command: internal::Sketch) -> Result<(Reply, Sketch)> {
    let Shortcut::Ranked(ranking, measured) = &scan.program.shortcut else {
        return Err(Error::Internal("the fragment's order cannot be bounded".into()));
    };
    let (ranking, measured, budget) = (ranking.clone(), *measured, scan.allowance.budget.clone());
    let counts_rows = ranking.measure == Measure::Count;
    let empty = move || Sketch::new(ranking.clone(), command.bits, &budget);
    let (shared, start) = (scan.clone(), empty.clone());
    let step = move |sketch: &mut Option<Sketch>, index| {
        let sketch = match sketch {
            Some(sketch) => sketch,
            None => sketch.insert(start()?),
        };
        let (grouping, (block, rows)) = (shared.program.grouped()?, shared.read_again(index)?);
        let values = match measured {
            _ if rows.is_empty() => return Ok(ControlFlow::Continue(())),
            Measured::Rows => None,
            Measured::Input(input)
                if counts_rows && block.is_never_null(&grouping.inputs[input])? =>
            {
                None
            }
            Measured::Input(input) => Some(block.input(&grouping.inputs[input], &rows)?),
            Measured::Key(key) => Some(block.key(&grouping.keys[key], &rows)?),
        };
        let keys = shared.keys(&block)?;
        let scoring = values.as_ref().and_then(|values| sketch.scoring_rows(values));
        match (values, scoring) {
            (_, Some(scoring)) if counts_rows => keys.count(&rows.take(&scoring), sketch)?,
            (Some(values), Some(scoring)) => {
                keys.measure(&rows.take(&scoring), Some(&values.take(&scoring)), sketch)?
            }
            (Some(values), None) if !counts_rows => keys.measure(&rows, Some(&values), sketch)?,
            _ => keys.count(&rows, sketch)?,
        }
        Ok(ControlFlow::Continue(()))
    };
    scan.start_pass();
    let sketches = scan.allowance.for_each(Spread::Parallel, scan.morsels.len(), step).await?;
    let list = move || {
        let sketch = sketches.into_iter().reduce(Sketch::merge).map_or_else(empty, Ok)?;
        Ok((reply_with(sketch.leaders(command.leaders as usize)), sketch))
    };
    scan.allowance.call(Spread::Serial, list).await
}

pub async fn share(
    scan: &Scan,
    sketch: Option<Sketch>,
    command: internal::Sketch,
) -> Result<Shards> {
    let sketch = sketch.ok_or_else(|| Error::Internal("there is no sketch to share".into()))?;
    let budget = scan.allowance.budget.clone();
    let shard = move || {
        Ok(Shards::Scores(Arc::new(Totals::new(&sketch, command.leaders as usize, &budget)?)))
    };
    scan.allowance.call(Spread::Serial, shard).await
}

pub async fn repeats(scan: &Arc<Scan>, command: internal::Repeats) -> Result<Shards> {
    let repeats = Arc::new(Repeats::new(command.leaders as usize, &scan.allowance.budget));
    let (shared, filled) = (scan.clone(), repeats.clone());
    let step = move |writer: &mut Option<RepeatWriter>, index| {
        let writer = match writer {
            Some(writer) => writer,
            None => writer.insert(filled.writer()?),
        };
        let (block, rows) = shared.read_again(index)?;
        shared.keys(&block)?.hash_rows(&rows, |hashes, _| Ok(filled.add(writer, hashes)?))?;
        Ok(ControlFlow::Continue(()))
    };
    scan.start_pass();
    let writers = scan.allowance.for_each(Spread::Parallel, scan.morsels.len(), step).await?;
    let filled = repeats.clone();
    let flush = move |writer| Ok(filled.flush(writer)?);
    scan.allowance.consume(Spread::Parallel, writers, flush).await?;
    Ok(Shards::Scores(repeats))
}
