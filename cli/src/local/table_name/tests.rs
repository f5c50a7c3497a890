use super::*;

#[test]
fn names_need_no_quotes() {
    for (path, expected) in [
        ("data/hits.parquet", "hits"),
        ("My Sales-2024.v2.CSV", "my_sales_2024_v2"),
        ("2024.csv", "_2024"),
        ("café\";.csv", "caf___"),
    ] {
        assert_eq!(table_name(Path::new(path)).unwrap(), expected);
    }
}

#[test]
fn a_name_of_which_nothing_is_left_is_refused() {
    for path in ["東京.csv", "-.csv", ".."] {
        assert!(table_name(Path::new(path)).unwrap_err().to_string().starts_with(path));
    }
}

#[test]
fn files_with_one_name_share_a_table() {
    let paths = ["x/b.csv", "a.csv", "y/B.parquet", "a.csv"].map(PathBuf::from);
    let b_files = vec![paths[0].clone(), paths[2].clone()];
    let a_files = vec![paths[1].clone()];
    assert_eq!(group(&paths).unwrap(), [("b".into(), b_files), ("a".into(), a_files)]);
}
