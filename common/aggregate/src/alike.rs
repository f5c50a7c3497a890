//! Finds rows of a batch that must have the same key, far more cheaply than by hashing them.

use tamis_vector::{Texts, Values, Vector, simd};

/// Classes of rows with equal keys. Two classes may still share a key.
pub(crate) struct Classes {
    pub of_row: Vec<u32>,
    pub count: usize,
    /// The classes that have a row, and one row of each.
    pub used: Vec<u32>,
    pub examples: Vec<u32>,
}

impl Classes {
    /// `None` if that would not save much.
    pub fn find(keys: &[Vector], rows: usize) -> Option<Self> {
        Self::of_runs(keys, rows).or_else(|| Self::of_cells(keys, rows))
    }

    fn of_cells(keys: &[Vector], rows: usize) -> Option<Self> {
        const UNSEEN: u32 = u32::MAX;
        let (of_row, count) = small_domain(keys, rows)?;
        let mut example_of = vec![UNSEEN; count];
        of_row.iter().zip(0..).for_each(|(&cell, row)| example_of[cell as usize] = row);
        let used = simd::select(&example_of, 0, |row| row != UNSEEN);
        Some(Self { examples: simd::gather(&example_of, &used), of_row, count, used })
    }

    fn of_runs(keys: &[Vector], rows: usize) -> Option<Self> {
        /// So many rows tell whether a batch is clustered by its key.
        const PILOT_ROWS: usize = 128;
        let pilot = run_starts(keys, rows.min(PILOT_ROWS)).filter(|_| rows > PILOT_ROWS)?;
        if pilot.iter().filter(|&&starts| starts).count() > PILOT_ROWS / 2 {
            return None;
        }
        let starts = run_starts(keys, rows)?;
        let (examples, mut run) = (simd::select(&starts, 0, |starts| starts), u32::MAX);
        let next = |&starts: &bool| {
            run = run.wrapping_add(starts.into());
            run
        };
        let (of_row, count) = (starts.iter().map(next).collect(), examples.len());
        Some(Self { of_row, count, used: (0..count as u32).collect(), examples })
    }
}

/// For each of the first `rows`, whether its key could differ from the one before.
pub(crate) fn run_starts(keys: &[Vector], rows: usize) -> Option<Vec<bool>> {
    let mut starts = vec![false; rows];
    *starts.first_mut()? = true;
    for key in keys {
        match (&key.values, &key.nulls) {
            (Values::Words(words), None) => simd::mark_changes(&mut starts, words, |word| word),
            (Values::Texts(Texts { codes: Some(codes), .. }), None) => {
                simd::mark_changes(&mut starts, codes, |code| code)
            }
            _ => return None,
        }
    }
    Some(starts)
}

/// Packs each row's key into a cell number, if there are fewer possible keys than rows.
fn small_domain(keys: &[Vector], rows: usize) -> Option<(Vec<u32>, usize)> {
    let mut cell_count = 1usize;
    let mut columns = Vec::with_capacity(keys.len());
    for key in keys {
        let (base, values) = match &key.values {
            Values::Words(words) => {
                // Most keys that are too wide show it at once.
                let (min, max) = simd::min_max(&words[..rows.min(16)]);
                let (min, max) = if max.abs_diff(min) < rows as u64 {
                    simd::min_max(words)
                } else {
                    return None;
                };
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
