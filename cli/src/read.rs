//! Reads the files of a load as Arrow batches. Every error names its file.

mod csv;
mod parquet;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use arrow::{array::RecordBatch, datatypes::SchemaRef};

use self::{
    csv::{ColumnTypes, CsvFile, Dialect},
    parquet::ParquetFile,
};
use crate::{args::CsvOptions, terminal::progress_bar};

/// A run of rows that one thread can read by itself, handing each batch to a callback.
pub type Part = Box<dyn FnOnce(&mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<()> + Send>;

/// The files of one load, which have the same column names.
pub struct Files(Vec<File>);

struct File {
    path: PathBuf,
    size_bytes: u64,
    contents: Contents,
}

enum Contents {
    Csv(CsvFile),
    Parquet(ParquetFile),
}

impl Files {
    /// Reads only headers and footers, so that a wrong file is found before any work is done.
    pub fn open(paths: &[PathBuf], csv: &CsvOptions) -> Result<Self> {
        let open =
            |path: &PathBuf| File::open(path, csv).with_context(|| path.display().to_string());
        let files = paths.iter().map(open).collect::<Result<Vec<_>>>()?;
        for [before, file] in files.array_windows() {
            if let Some(name) = before.names().symmetric_difference(&file.names()).next() {
                let (before, file) = (before.path.display(), file.path.display());
                bail!("only one of {before} and {file} has a column {name:?}");
            }
        }
        Ok(Self(files))
    }

    pub fn has_csv(&self) -> bool {
        self.0.iter().any(|file| matches!(file.contents, Contents::Csv(_)))
    }

    /// All rows in order, in at least one batch for each file.
    ///
    /// CSV takes the types of the `existing` table, or else of a Parquet file beside it. With
    /// neither, this reads all files once to find types that hold every value.
    pub fn into_parts(self, table: &str, existing: Option<SchemaRef>) -> Result<Vec<Part>> {
        let types = match existing.or_else(|| self.parquet_schema()) {
            Some(schema) => ColumnTypes::Given(schema),
            None => self.infer_types(table)?,
        };
        let progress = progress_bar(format!("loading {table}"), self.size_bytes())?;
        let mut parts = Vec::new();
        for File { path, size_bytes, contents } in self.0 {
            let file_parts = match contents {
                Contents::Csv(csv) => vec![csv.into_part(&types, progress.clone())],
                Contents::Parquet(parquet) => parquet.into_parts(size_bytes, &progress),
            };
            parts.extend(file_parts.into_iter().map(|part| naming_errors(part, &path)));
        }
        Ok(parts)
    }

    fn parquet_schema(&self) -> Option<SchemaRef> {
        self.0.iter().find_map(|file| match &file.contents {
            Contents::Parquet(parquet) => Some(parquet.schema().clone()),
            Contents::Csv(_) => None,
        })
    }

    fn infer_types(&self, table: &str) -> Result<ColumnTypes> {
        let progress = progress_bar(format!("finding the types of {table}"), self.size_bytes())?;
        let mut kinds = csv::Kinds::new();
        for file in &self.0 {
            if let Contents::Csv(csv) = &file.contents {
                csv.widen(&mut kinds, &progress)
                    .with_context(|| file.path.display().to_string())?;
            }
        }
        Ok(ColumnTypes::Inferred(kinds))
    }

    fn size_bytes(&self) -> u64 {
        self.0.iter().map(|file| file.size_bytes).sum()
    }
}

impl File {
    fn open(path: &Path, csv: &CsvOptions) -> Result<Self> {
        let metadata = fs::metadata(path)?;
        ensure!(metadata.is_file(), "not a regular file");
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let contents = match extension.to_str() {
            Some("parquet") => Contents::Parquet(ParquetFile::open(path)?),
            Some("csv") => Contents::Csv(CsvFile::open(path, Dialect::Csv, csv)?),
            Some("tsv") => Contents::Csv(CsvFile::open(path, Dialect::Tsv, csv)?),
            _ => bail!("unknown format; the name must end in .parquet, .csv or .tsv"),
        };
        Ok(Self { path: path.to_owned(), size_bytes: metadata.len(), contents })
    }

    fn names(&self) -> BTreeSet<String> {
        let schema = match &self.contents {
            Contents::Csv(csv) => csv.header(),
            Contents::Parquet(parquet) => parquet.schema(),
        };
        schema.fields().iter().map(|field| column_key(field.name())).collect()
    }
}

/// Columns of different files match by name, in any case.
fn column_key(name: &str) -> String {
    name.to_lowercase()
}

fn naming_errors(part: Part, path: &Path) -> Part {
    let name = path.display().to_string();
    Box::new(move |emit| part(emit).context(name))
}
