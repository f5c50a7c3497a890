//! The layouts in which people save CSV.

use super::*;

const CLEAN: &str = "id,name,price\n1,Ann,1.5\n2,\"B, b\",2.25\n";

fn csv(text: &str, flags: &[&str]) -> Result<Read> {
    read(&[("t.csv", text.as_bytes())], flags)
}

#[test]
fn ordinary_layouts_give_the_clean_result() {
    for text in [
        "\u{feff}id,name,price\r\n1,Ann,1.5\r\n2,\"B, b\",2.25",
        "id,name,price\r1,Ann,1.5\r2,\"B, b\",2.25\r",
        "\n\nid,name,price\n\n1,Ann,1.5\n  \n2,\"B, b\",2.25\n\n\n",
        "id;name;price\n1;Ann;1.5\n2;B, b;2.25\n",
        "id\tname\tprice\n1\tAnn\t1.5\n2\tB, b\t2.25\n",
        "id|name|price\n1|Ann|1.5\n2|B, b|2.25\n",
        "sep=:\nid:name:price\n1:Ann:1.5\n2:B, b:2.25\n",
        "\"id\",\"name\",\"price\"\n\"1\",\"Ann\",\"1.5\"\n\"2\",\"B, b\",\"2.25\"\n",
        "id, name, price\n1, Ann, 1.5\n2, \"B, b\", 2.25\n",
        "id,name,price,\n1,Ann,1.5,\n2,\"B, b\",2.25\n",
        "id,name,price\n1,Ann,1.5,,\n2,\"B, b\",2.25,,\n",
    ] {
        let load = csv(text, &[]).unwrap();
        assert_eq!(
            (load.rows, load.notes),
            (csv(CLEAN, &[]).unwrap().rows, String::new()),
            "{text}"
        );
    }
}

#[test]
fn a_doubtful_layout_stops_and_names_the_flag_that_settles_it() {
    let rows = CLEAN.split_once('\n').unwrap().1;
    for (text, advice, flags) in [
        (format!("Sales\n\n{CLEAN}"), "--skip-rows 2", &["--skip-rows", "2"]),
        (format!("Sales,,\n,,\n{CLEAN}"), "--skip-rows 2", &["--skip-rows", "2"]),
        (format!("Sales, 2024\n{CLEAN}"), "--skip-rows 1", &["--skip-rows", "1"]),
        (rows.to_owned(), "--names", &["--names", "id,name,price"]),
        (
            "id;name;price\n1;Ann;1,5\n2;B, b;2,25\n".into(),
            "--decimal-mark",
            &["--decimal-mark", ","],
        ),
    ] {
        assert_fails(csv(&text, &[]), advice);
        assert_eq!(csv(&text, flags).unwrap().rows, csv(CLEAN, &[]).unwrap().rows, "{text}");
    }
    assert_fails(csv("land,2023\nx,1\n", &[]), "--header");
    assert_eq!(csv("land,2023\nx,1\n", &["--header"]).unwrap().names(), ["land", "2023"]);
    assert_eq!(csv("x,1\n", &["--no-header"]).unwrap().values("column_1"), ["x"]);
}

#[test]
fn what_may_be_data_is_kept_and_pointed_out() {
    for (text, note, flags) in [
        (format!("{CLEAN},,\n"), "line 4: an empty row", "--skip-empty-rows"),
        (CLEAN.replace("Ann", " Ann "), "line 2: column \"name\" has \" Ann \"", "--trim"),
    ] {
        let load = csv(&text, &[]).unwrap();
        load.assert_notes(note);
        load.assert_notes(flags);
        assert_ne!(load.rows, csv(CLEAN, &[]).unwrap().rows);
        assert_eq!(csv(&text, &[flags]).unwrap().rows, csv(CLEAN, &[]).unwrap().rows);
    }
}

#[test]
fn quotes_keep_the_empty_string_line_endings_and_quotes() {
    let load = csv("a,b\n\"\",\"\"\n,1\n\"x\r\n\n\"\"y\"\",\",2\n5\" nail,3", &[]).unwrap();
    assert_eq!(load.values("a"), ["", "NULL", "x\r\n\n\"y\",", "5\" nail"]);
    assert_eq!(load.values("b"), ["NULL", "1", "2", "3"]);
    assert_eq!(csv("a\n1\n\n2\n", &[]).unwrap().values("a"), ["1", "NULL", "2"]);
    assert_eq!(csv("a\n\"x\n", &["--no-quotes"]).unwrap().values("a"), ["\"x"]);
}

#[test]
fn a_file_that_quotes_every_field_may_mean_null_by_the_empty_string() {
    let text = "\"a\",\"n\"\n\"x\",\"\"\n\"\",\"1\"\n";
    let load = csv(text, &[]).unwrap();
    assert_eq!([load.values("a"), load.values("n")], [["x", ""], ["NULL", "1"]]);
    load.assert_notes("If that means NULL, pass --null ''");
    assert_eq!(csv(text, &["--null", ""]).unwrap().values("a"), ["x", "NULL"]);
}

#[test]
fn only_a_quoted_formula_loses_its_guard() {
    let text = "a\n\"'=1\"\n'=1\n\"'tis\"\n";
    assert_eq!(csv(text, &[]).unwrap().values("a"), ["=1", "'=1", "'tis"]);
    assert_eq!(csv(text, &["--keep-apostrophes"]).unwrap().values("a"), ["'=1", "'=1", "'tis"]);
}

#[test]
fn empty_and_repeated_names_are_told_apart() {
    let load = csv(",a,a\n0,1,2\n", &[]).unwrap();
    assert_eq!(load.names(), ["column_1", "a", "a_2"]);
    load.assert_notes("this one is \"a_2\"");
    let load = csv("a,b", &[]).unwrap();
    assert_eq!((load.rows.num_rows(), load.type_of("b").as_str()), (0, "TEXT"));
}

#[test]
fn errors_name_the_line_that_an_editor_shows() {
    let start = b"a,b\r\n\r\n1,\"two\r\nlines\"\r\n".as_slice();
    for (rest, cause) in [
        (b"1\n".as_slice(), "the number of fields is 1"),
        (b"1,2,3", "the number of fields is 3"),
        (b"1,\"open\n2,x\n", "a quote is never closed"),
        (b"1,\"stray\n2,\"x\"\n", "a quoted field goes on"),
        (b"1,caf\xe9\n", "the text is not UTF-8"),
    ] {
        assert_fails(
            read(&[("t.csv", &[start, rest].concat())], &[]),
            &format!("t.csv: line 5: {cause}"),
        );
    }
    for utf16 in [b"\xff\xfea\0\n\0".as_slice(), b"a\0\n\0", b"\0a\0\n"] {
        assert_fails(read(&[("t.csv", utf16)], &[]), "line 1: the text is not UTF-8");
    }
    assert_fails(csv("\n", &[]), "t.csv: the file is empty");
}

#[test]
fn rows_and_lines_stay_right_across_chunks() {
    for ending in ["\r\n", "\r"] {
        let note = |row: usize| format!("{}{ending}\"\"{row},é", "x".repeat(row % 4000));
        let rows = (0..2500).map(|row| format!("{row},\"{}\",5\" nail{ending}", note(row)));
        let text = format!("n,note,size{ending}{}late,,", String::from_iter(rows));
        assert!(text.len() > text::CHUNK_BYTES);

        let load = csv(&text, &[]).unwrap();
        assert!(
            (0..2500)
                .map(|row| note(row).replace("\"\"", "\""))
                .eq(load.values("note").drain(..2500))
        );
        load.assert_notes("line 5002: column \"n\" has \"late\", so it is TEXT");
        let refusal = "t.csv: line 5002: column \"n\" has type BIGINT, which cannot hold \"late\"";
        assert_fails(csv(&text, &["--type", "n=BIGINT"]), refusal);
    }
}

#[test]
fn two_delimiters_that_both_fit_need_something_to_settle_them() {
    let text = "Name, Vorname;Betrag, EUR\nMeier, Hans;1,50\nKurz, Eva;2,75\n";
    assert_fails(csv(text, &[]), "Pass --delimiter ';' or --delimiter ','");
    let load = csv(text, &["--decimal-mark", "comma"]).unwrap();
    assert_eq!(load.values("Betrag, EUR"), ["1.5", "2.75"]);
    assert_eq!(csv("a,b|c\nx,y|z\n", &["--delimiter", "|"]).unwrap().names(), ["a,b", "c"]);
    assert_eq!(csv("a,\"b;c\"\nx,\"y;z\"\n", &[]).unwrap().names(), ["a", "b;c"]);
    assert_eq!(csv("x,y,z;w\n", &["--names", "a,b"]).unwrap().values("b"), ["w"]);

    for names in [["a,b", "c"], ["a", "b;c"]] {
        let fields = names.map(|name| Field::new(name, DataType::Utf8, true));
        let table = ExistingTable { schema: Schema::new(fields.to_vec()).into(), is_fixed: false };
        let load = read_into(&[("t.csv", b"a,b;c\nx,y;z\n")], &[], Some(table));
        assert_eq!(load.unwrap().names(), names);
    }
}

#[test]
fn a_last_row_of_totals_stops_the_load() {
    let start = "name,land,n\nx,de,4\ny,fr,6.5\n";
    for last in ["Total,,99\n\n", "SUM:,all,10.50", "\"Grand total\",,\n,,\n"] {
        let text = format!("{start}{last}");
        assert_fails(csv(&text, &[]), "line 4: the last row");
        let with = |count| csv(&text, &["--skip-last-rows", count, "--skip-empty-rows"]);
        assert_eq!(with("1").unwrap().rows, csv(start, &[]).unwrap().rows);
        assert_eq!(with("0").unwrap().rows.num_rows(), 3);
        assert_fails(with("4"), "more rows than the file has");
    }
    assert_fails(csv("name,price\nx,$1\ny,$2\nTotals,$3\n", &[]), "--skip-last-rows 1");
    for data in ["Total,fr,7\n", "Total,,1\nz,it,2\n"] {
        assert!(csv(&format!("{start}{data}"), &[]).unwrap().values("name")[2] == "Total");
    }
}

#[test]
fn the_last_rows_are_found_across_chunks() {
    // These rows fill two chunks but for 1,024 bytes, so the remark ends in a third.
    let rows = format!("{},1\n", "x".repeat(1021)).repeat(text::CHUNK_BYTES / 512 - 1);
    let text = format!("name,n\n{rows}Total,4095\n");
    assert_fails(csv(&text, &[]), "line 4097: the last row");
    let text = format!("{text}{}\n", "remark ".repeat(200));
    assert_eq!(csv(&text, &["--skip-last-rows", "2"]).unwrap().values("n"), ["1"; 4095]);
}
