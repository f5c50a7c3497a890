use super::merges::{BUSY, Input, QUIET, Rule};

/// Appends files of these sizes, and merges after each as the rule allows. Returns the sizes that
/// are left, and how many rows were rewritten.
fn simulate(rule: Rule, appends: impl Iterator<Item = u64>) -> (Vec<u64>, u64) {
    let (mut sizes, mut rewritten) = (Vec::new(), 0);
    for rows in appends {
        sizes.push(rows);
        let inputs = (0..).zip(&sizes).map(|(file, &rows)| Input { files: vec![file], rows });
        if let Some(files) = rule.pick(inputs.collect()) {
            let merged = files.iter().rev().map(|file| sizes.remove(file as usize)).sum();
            sizes.push(merged);
            rewritten += merged;
        }
    }
    (sizes, rewritten)
}

#[test]
fn a_row_is_rewritten_a_few_times_and_few_files_stay() {
    const APPENDS: u64 = 10_000;
    for (rule, most_files, most_rewrites) in [(BUSY, 24, 8), (QUIET, 5, 40)] {
        let (sizes, rewritten) = simulate(rule, (0..APPENDS).map(|number| 90 + number % 21));
        let rows: u64 = sizes.iter().sum();
        assert!(sizes.len() <= most_files, "{rule:?} left {sizes:?}");
        assert!(rewritten <= most_rewrites * rows, "{rule:?} rewrote {rewritten} for {rows}");
    }
}

#[test]
fn a_large_file_among_small_ones_is_left_alone() {
    let appends = [10, 30_000].into_iter().chain([10; 15]);
    assert_eq!(simulate(BUSY, appends), (vec![30_000, 160], 160));
}

#[test]
fn a_backlog_is_taken_oldest_first() {
    let input = |file: u32| Input { files: vec![file], rows: 100 - u64::from(file % 7) };
    let files = BUSY.pick((0..5000).map(input).collect()).unwrap();
    assert!(files.iter().eq(0..2048));
}
