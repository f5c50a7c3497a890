//! Reads the files of a load as Arrow batches of one schema, in parallel and in bounded memory.
//!
//! No value is changed to fit a type. Text files are read twice: first to find the types that hold
//! every value, and then to convert. Every error names its file.

mod columns;
mod file;
mod find;
mod ipc;
mod options;
mod parquet;
pub mod producer;
mod source;
#[cfg(test)]
mod tests;
mod text;
mod typed;

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use arrow::{array::RecordBatch, datatypes::SchemaRef};
use futures::TryStreamExt;
use indicatif::ProgressBar;

use self::{
    columns::Columns,
    file::{Contents, InputFile},
    producer::{Producer, in_parallel, single},
    text::Survey,
};
pub use self::{columns::ExistingTable, file::stem, options::ReadOptions};
use crate::resources::cores;

/// Opening a file mostly waits, above all in an object store.
const FILES_OPENED_AHEAD: usize = 8;

/// A run of rows that one thread can read by itself.
pub type Part = Producer<RecordBatch>;
pub type Parts = Producer<Part>;

/// The files of one load.
pub struct Files {
    files: Vec<InputFile>,
    options: Arc<ReadOptions>,
    notes: Vec<String>,
}

/// Files whose types are settled.
pub struct Prepared {
    pub schema: SchemaRef,
    /// What the user may have meant otherwise.
    pub notes: Vec<String>,
    /// All rows in order, in at least one batch.
    pub parts: Parts,
}

impl Files {
    /// Reads only heads and footers, so that a wrong file is found before any work is done.
    pub async fn open(paths: &[PathBuf], options: ReadOptions) -> Result<Self> {
        let mut notes = Vec::new();
        let sources = find::sources(paths, &mut notes).await?;
        let options = Arc::new(options);
        let shared = options.clone();
        let openings: Producer<Producer<InputFile>> = Box::new(move |emit| {
            sources.into_iter().try_for_each(|source| {
                let options = shared.clone();
                emit(single(move || InputFile::open(source, &options)))
            })
        });
        let files = in_parallel(openings, FILES_OPENED_AHEAD).try_collect().await?;
        Ok(Self { files, options, notes })
    }

    pub fn has_text(&self) -> bool {
        self.files.iter().any(|file| matches!(file.contents, Contents::Text(_)))
    }

    pub fn size_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.source.size_bytes).sum()
    }

    /// Finds the types, which advances `progress` by the size of the text files. Reading the parts
    /// then advances it by the size of all files.
    pub async fn prepare(
        mut self,
        table: Option<&ExistingTable>,
        progress: &ProgressBar,
    ) -> Result<Prepared> {
        for file in &mut self.files {
            if let Contents::Text(text) = &mut file.contents {
                *text = text.settle_delimiter(table)?;
            }
        }
        let surveys = self.survey(progress).await?;
        let Self { files, options, mut notes } = self;
        let columns = Arc::new(Columns::settle(&files, surveys, table, &options, &mut notes)?);
        let (schema, progress) = (columns.schema.clone(), progress.clone());
        let parts: Parts = Box::new(move |emit| {
            // Files without rows still make a table.
            let empty = RecordBatch::new_empty(columns.schema.clone());
            emit(single(|| Ok(empty)))?;
            for (number, file) in files.iter().enumerate() {
                file.parts(&columns.of_file(number), &progress, emit)?;
            }
            Ok(())
        });
        Ok(Prepared { schema, notes, parts })
    }

    /// What the columns of each text file hold.
    async fn survey(&self, progress: &ProgressBar) -> Result<Vec<Survey>> {
        let (files, progress) = (self.files.clone(), progress.clone());
        let work: Producer<Producer<(usize, Survey)>> = Box::new(move |emit| {
            files.iter().enumerate().try_for_each(|(number, file)| {
                file.surveys(&progress, &mut |survey| {
                    emit(Box::new(move |emit| survey(&mut |survey| emit((number, survey)))))
                })
            })
        });
        let surveys = Vec::from_iter(self.files.iter().map(|_| Survey::default()));
        let merge = |mut surveys: Vec<Survey>, (number, survey): (usize, Survey)| async move {
            surveys[number].merge(survey).map(|()| surveys)
        };
        in_parallel(work, cores()).try_fold(surveys, merge).await
    }
}
