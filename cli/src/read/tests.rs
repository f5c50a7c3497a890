mod csv;
mod json;
mod types;

use std::{fs, io::Write, iter};

use ::parquet::{arrow::ArrowWriter, file::properties::WriterProperties};
use arrow::{
    array::{
        ArrayRef, BinaryArray, DictionaryArray, Float64Array, Int32Array, Int64Array, StringArray,
    },
    compute::concat_batches,
    datatypes::{DataType, Field, Int8Type, Schema},
    ipc::writer::{FileWriter, StreamWriter},
};
use clap::Parser;
use flate2::{Compression, write::GzEncoder};
use object_store::{ObjectStoreExt, memory::InMemory};
use tamis_common::render;

use super::{source::Source, *};

/// What a load would send, and the notes that it would print.
#[derive(Debug)]
pub struct Read {
    pub rows: RecordBatch,
    pub notes: String,
}

impl Read {
    pub fn values(&self, name: &str) -> Vec<String> {
        let texts = render::to_text(&self.rows[name]).unwrap();
        texts.iter().map(|text| text.unwrap_or("NULL").to_owned()).collect()
    }

    pub fn type_of(&self, name: &str) -> String {
        tamis_broker::type_name(self.rows[name].data_type())
    }

    pub fn names(&self) -> Vec<&str> {
        self.rows.schema_ref().fields().iter().map(|field| field.name().as_str()).collect()
    }

    #[track_caller]
    pub fn assert_notes(&self, expected: &str) {
        assert!(self.notes.contains(expected), "{:?} lacks {expected:?}", self.notes);
    }
}

/// Writes files with the given names and contents, and reads them as one load.
pub fn read(files: &[(&str, &[u8])], flags: &[&str]) -> Result<Read> {
    read_into(files, flags, None)
}

fn read_into(
    files: &[(&str, &[u8])],
    flags: &[&str],
    table: Option<ExistingTable>,
) -> Result<Read> {
    let directory = tempfile::tempdir()?;
    let paths = Vec::from_iter(files.iter().map(|(name, _)| directory.path().join(name)));
    iter::zip(&paths, files).try_for_each(|(path, (_, contents))| fs::write(path, contents))?;
    read_paths(&paths, flags, table)
}

#[tokio::main(flavor = "current_thread")]
async fn read_paths(
    paths: &[PathBuf],
    flags: &[&str],
    table: Option<ExistingTable>,
) -> Result<Read> {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        options: ReadOptions,
    }
    let options = Flags::try_parse_from(iter::once(&"load").chain(flags))?.options;
    read_files(Files::open(paths, options).await?, table).await
}

async fn read_files(files: Files, table: Option<ExistingTable>) -> Result<Read> {
    let prepared = files.prepare(table.as_ref(), &ProgressBar::hidden()).await?;
    let batches: Vec<_> = in_parallel(prepared.parts, 2).try_collect().await?;
    Ok(Read { rows: concat_batches(&prepared.schema, &batches)?, notes: prepared.notes.join("\n") })
}

/// A table with one column, named `A`.
fn table_of(type_name: &str, is_fixed: bool) -> Option<ExistingTable> {
    let field = Field::new("A", tamis_broker::parse_type(type_name).unwrap(), true);
    Some(ExistingTable { schema: Arc::new(Schema::new(vec![field])), is_fixed })
}

#[track_caller]
pub fn assert_fails(outcome: Result<Read>, expected: &str) {
    let message = format!("{:#}", outcome.unwrap_err());
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

fn column_a(column: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([("a", column, true)]).unwrap()
}

/// A Parquet file with one column, named `a`.
pub fn parquet_bytes(column: ArrayRef, group_rows: usize) -> Vec<u8> {
    let batch = column_a(column);
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows));
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The column `a`, holding x and y, in each format.
fn every_format() -> [Vec<u8>; 6] {
    let batch = column_a(Arc::new(DictionaryArray::<Int8Type>::from_iter(["x", "y"])));
    let mut file = FileWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    file.write(&batch).unwrap();
    stream.write(&batch).unwrap();
    [
        b"a\nx\ny\n".into(),
        b"{\"a\":\"x\"}\n{\"a\":\"y\"}".into(),
        b" [ {\"a\":\"x\"},{\"a\":\"y\"}]".into(),
        parquet_bytes(batch.column(0).clone(), 1),
        file.into_inner().unwrap(),
        stream.into_inner().unwrap(),
    ]
}

#[test]
fn every_format_is_told_by_its_bytes_in_every_compression() {
    for plain in every_format() {
        let (start, end) = plain.split_at(3);
        let zstd = zstd::encode_all(plain.as_slice(), 1).unwrap();
        for bytes in [&plain, &gzip(&plain), &[gzip(start), gzip(end)].concat(), &zstd] {
            assert_eq!(read(&[("nameless", bytes)], &[]).unwrap().values("a"), ["x", "y"]);
        }
        for cut_short in [gzip(&plain), zstd].map(|bytes| bytes[..bytes.len() - 4].to_vec()) {
            assert_fails(read(&[("nameless", &cut_short)], &[]), "nameless: ");
        }
    }
}

#[tokio::test]
async fn objects_are_read_by_range_and_must_not_change_meanwhile() {
    for bytes in every_format() {
        let (store, key) = (Arc::new(InMemory::new()), "key".into());
        store.put(&key, bytes.clone().into()).await.unwrap();
        let source = Source::object("key", store.clone(), store.head(&key).await.unwrap());
        let opening = tokio::task::spawn_blocking(|| InputFile::open(source, &Arc::default()));
        let file = opening.await.unwrap().unwrap();
        let files = || Files { files: vec![file.clone()], options: Arc::default(), notes: vec![] };
        assert_eq!(read_files(files(), None).await.unwrap().values("a"), ["x", "y"]);
        store.put(&key, bytes.into()).await.unwrap();
        assert_fails(read_files(files(), None).await, "precondition");
    }
}

#[test]
fn folders_and_globs_give_their_data_files_in_name_order() {
    let directory = tempfile::tempdir().unwrap();
    let folder = directory.path().join("a [folder]");
    fs::create_dir_all(folder.join("day=2")).unwrap();
    for (name, value) in
        [("day=2/b.CSV", 2), ("a.csv", 1), (".x.csv", 8), ("_y.csv", 9), ("z.md", 7)]
    {
        fs::write(folder.join(name), format!("a\n{value}\n")).unwrap();
    }
    let all = read_paths(std::slice::from_ref(&folder), &[], None).unwrap();
    assert_eq!(all.values("a"), ["1", "2"]);
    all.assert_notes("passed over 1 file of no known format, such as z.md");
    all.assert_notes("day=2 do not become columns");
    let matched = read_paths(&[directory.path().join("*/*/*.CSV")], &[], None).unwrap();
    assert_eq!(matched.values("a"), ["2"]);
    assert_fails(read_paths(&[directory.path().join("*.tsv")], &[], None), "*.tsv: found no");

    fs::create_dir(folder.join("_delta_log")).unwrap();
    fs::write(folder.join("_delta_log/0.json"), "{}").unwrap();
    assert_fails(read_paths(&[folder], &[], None), "Delta Lake");
}

#[test]
fn files_match_by_name_and_widen_each_other() {
    let files: [(_, &[u8]); 2] =
        [("1.csv", b"a,b,c\n1,1,x\n"), ("2.jsonl", br#"{"d":true,"B":"02","a":2.5}"#)];
    let load = read(&files, &[]).unwrap();
    assert_eq!(load.names(), ["a", "b", "c", "d"]);
    assert_eq!([load.values("a"), load.values("b")], [["1.0", "2.5"], ["1", "02"]]);
    assert_eq!([load.values("c"), load.values("d")], [["x", "NULL"], ["NULL", "true"]]);
    load.assert_notes("1.csv has no \"d\"");
}

#[test]
fn typed_files_widen_each_other_and_set_the_types_of_text() {
    let narrow = parquet_bytes(Arc::new(Int32Array::from(vec![1])), 1);
    let wide = parquet_bytes(Arc::new(Int64Array::from(vec![1 << 40])), 1);
    let text = parquet_bytes(Arc::new(StringArray::from(vec!["x"])), 1);
    let load = read(&[("1.parquet", &narrow), ("2.parquet", &wide)], &[]).unwrap();
    assert_eq!(load.values("a"), ["1", "1099511627776"]);
    let load = read(&[("1.csv", b"a\n1.50\n"), ("2.parquet", &text)], &[]).unwrap();
    assert_eq!(load.values("a"), ["1.50", "x"]);

    let differing = [("1.parquet", narrow.as_slice()), ("2.parquet", &text)];
    assert_fails(read(&differing, &[]), "column \"a\" is INTEGER in ");
    assert_eq!(read(&differing, &["--type", "a=TEXT"]).unwrap().values("a"), ["1", "x"]);
}

#[test]
fn a_declared_type_never_rounds_a_typed_file() {
    let floats = parquet_bytes(Arc::new(Float64Array::from(vec![1.0, 2.25])), 1);
    let declared = |flag| read(&[("t.parquet", &floats)], &["--type", flag]);
    assert_eq!(declared("a=DECIMAL(5,2)").unwrap().values("a"), ["1.00", "2.25"]);
    assert_fails(
        declared("a=BIGINT"),
        "row 2: column \"a\" has type BIGINT, which cannot hold \"2.25\"",
    );

    let bytes = parquet_bytes(Arc::new(BinaryArray::from_iter_values(["café"])), 1);
    let load = read(&[("t.parquet", &bytes)], &["--type", "a=TEXT"]).unwrap();
    assert_eq!(
        (load.rows["a"].data_type(), load.values("a")),
        (&DataType::Utf8, vec!["café".into()])
    );
}

#[test]
fn columns_are_chosen_or_left_out_by_name() {
    let parquet = parquet_bytes(Arc::new(Int32Array::from(vec![7])), 1);
    let files = [("1.csv", b"a,b,c\n1,NA,3\n4,5,6\n".as_slice()), ("2.parquet", &parquet)];
    assert_eq!(read(&files, &["--exclude", "B"]).unwrap().names(), ["a", "c"]);
    assert_eq!(read(&files, &["--columns", "c"]).unwrap().values("c"), ["3", "6", "NULL"]);
    assert_fails(read(&files, &["--columns", "d"]), "--columns names \"d\"");
    assert_fails(read(&files, &["--exclude", "a,b,c"]), "no column to load");
}

#[test]
fn a_wrong_file_is_named() {
    assert_fails(read(&[("t.xlsx", b"PK\x03\x04")], &[]), "t.xlsx: this is a zip archive");
    assert_fails(read(&[("t.parquet", b"a,b\n1,2\n3,4\n")], &[]), "t.parquet: ");
    assert_fails(read(&[("t.arrow", b"a,b\n1,2\n3,4\n")], &[]), "t.arrow: this is not Arrow");
}
