//! The columns of a load: those of all its files, matched by name, and the type of each.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use arrow::{
    array::{ArrayRef, RecordBatch, new_null_array},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use tamis_broker::type_name;

use super::{
    ReadOptions,
    file::{Contents, InputFile},
    options::same_column,
    text::{DateFormat, Observed, Survey},
    typed,
};

/// The table that a load adds to.
pub struct ExistingTable {
    pub schema: SchemaRef,
    /// Whether its columns may not be widened.
    pub is_fixed: bool,
}

impl ExistingTable {
    pub fn type_of(&self, column: &str) -> Option<&DataType> {
        let fields = self.schema.fields();
        let in_any_case = || fields.iter().find(|field| same_column(field.name(), column));
        let field = fields.find(column).map(|(_, field)| field).or_else(in_any_case);
        field.map(|field| field.data_type())
    }
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub data_type: DataType,
    /// Whether `--type` set the type.
    pub is_declared: bool,
    pub is_in_table: bool,
    /// The spelling that the column's dates were found to have, other than ISO 8601.
    pub date_format: Option<&'static DateFormat>,
}

pub struct Columns {
    pub schema: SchemaRef,
    columns: Vec<Column>,
    /// For each file, its own name for each column that it has, by the column's position.
    names: Vec<HashMap<usize, String>>,
    options: Arc<ReadOptions>,
}

/// What the files say about a column.
struct Draft {
    name: String,
    /// With the name of the first file that has each.
    types: Vec<(DataType, Arc<str>)>,
    observed: Option<Observed>,
}

impl Columns {
    /// `surveys` has an entry for each file.
    pub fn settle(
        files: &[InputFile],
        surveys: Vec<Survey>,
        table: Option<&ExistingTable>,
        options: &Arc<ReadOptions>,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let (mut drafts, mut names, mut all_names) = (Vec::new(), Vec::new(), HashSet::new());
        for (file, mut survey) in files.iter().zip(surveys) {
            let file_name = &file.source.name;
            if let Contents::Text(text) = &file.contents {
                text.review(&mut survey, table, notes).context(file_name.clone())?;
            }
            let own_names: Vec<String> = match file.schema() {
                Some(schema) => schema.fields().iter().map(|field| field.name().clone()).collect(),
                None => survey.columns.iter().map(|(name, _)| name.clone()).collect(),
            };
            all_names.extend(own_names.iter().cloned());
            let positions = place(&own_names, &mut drafts, options).context(file_name.clone())?;
            for (field, position) in
                file.schema().iter().flat_map(|schema| schema.fields()).zip(&positions)
            {
                let Some(types) = position.map(|position| &mut drafts[position].types) else {
                    continue;
                };
                if types.iter().all(|(known, _)| known != field.data_type()) {
                    types.push((field.data_type().clone(), file_name.clone()));
                }
            }
            for ((_, observed), position) in survey.columns.into_iter().zip(&positions) {
                if let Some(position) = position {
                    drafts[*position].observed.get_or_insert_default().merge(observed);
                }
            }
            let placed = positions.into_iter().zip(own_names);
            names.push(HashMap::from_iter(
                placed.filter_map(|(position, name)| Some((position?, name))),
            ));
        }
        check_flags(options, &all_names)?;
        notes.extend(missing_note(files, &drafts, &names));
        let mut columns = Vec::new();
        for draft in drafts {
            columns.push(draft.settle(table, options, notes)?);
        }
        let field = |column: &Column| Field::new(&column.name, column.data_type.clone(), true);
        let schema = match table {
            _ if !columns.is_empty() => {
                Arc::new(Schema::new(Vec::from_iter(columns.iter().map(field))))
            }
            // JSON without rows names no columns.
            Some(table) if all_names.is_empty() => table.schema.clone(),
            None if all_names.is_empty() => {
                bail!("the input is empty, so there is no column to load")
            }
            _ => bail!("there is no column to load"),
        };
        Ok(Self { schema, columns, names, options: options.clone() })
    }

    pub fn of_file(self: &Arc<Self>, file: usize) -> FileColumns {
        FileColumns { all: self.clone(), file }
    }
}

/// Finds or adds the draft of each wanted column of a file. Case is ignored where no name matches
/// exactly.
fn place(
    names: &[String],
    drafts: &mut Vec<Draft>,
    options: &ReadOptions,
) -> Result<Vec<Option<usize>>> {
    let mut distinct = HashSet::new();
    if let Some(twice) = names.iter().find(|name| !distinct.insert(*name)) {
        bail!("two columns are named {twice:?}");
    }
    let mut positions = Vec::new();
    for name in names {
        if !options.wants(name) {
            positions.push(None);
            continue;
        }
        let is_alike = |(position, draft): &(usize, &Draft)| {
            same_column(&draft.name, name)
                && !distinct.contains(&draft.name)
                && !positions.contains(&Some(*position))
        };
        let alike = || drafts.iter().enumerate().find(is_alike).map(|(position, _)| position);
        let known = drafts.iter().position(|draft| draft.name == *name).or_else(alike);
        positions.push(Some(known.unwrap_or(drafts.len())));
        if known.is_none() {
            drafts.push(Draft { name: name.clone(), types: Vec::new(), observed: None });
        }
    }
    Ok(positions)
}

/// A misspelled name would otherwise do nothing, unnoticed.
fn check_flags(options: &ReadOptions, names: &HashSet<String>) -> Result<()> {
    for (flag, column) in options.named_columns() {
        ensure!(
            names.is_empty() || names.iter().any(|name| same_column(name, column)),
            "{flag} names {column:?}, but no file has such a column"
        );
    }
    Ok(())
}

fn missing_note(
    files: &[InputFile],
    drafts: &[Draft],
    names: &[HashMap<usize, String>],
) -> Option<String> {
    files.iter().zip(names).find_map(|(file, names)| {
        let (_, draft) =
            drafts.iter().enumerate().find(|(position, _)| !names.contains_key(position))?;
        Some(format!(
            "the files differ in their columns, and what one lacks is NULL: {} has no {:?}",
            file.source.name, draft.name
        ))
    })
}

impl Draft {
    /// The type is that of `--type`; or else, for text, the table's; or else that of the Parquet
    /// and Arrow files; or else the narrowest that holds the text.
    fn settle(
        self,
        table: Option<&ExistingTable>,
        options: &ReadOptions,
        notes: &mut Vec<String>,
    ) -> Result<Column> {
        let declared = options.type_of(&self.name);
        let in_table = table.and_then(|table| Some((table.type_of(&self.name)?, table.is_fixed)));
        let given = match (declared, in_table, &self.observed) {
            (Some(declared), ..) => Some(declared.clone()),
            (_, Some((data_type, true)), Some(_)) => Some(data_type.clone()),
            (_, Some((data_type, false)), Some(observed)) => Some(observed.widen(data_type)),
            _ => self.type_in_files()?,
        };
        let (data_type, date_format) = match &self.observed {
            Some(observed) => observed.settle(&self.name, given, declared.is_some(), notes)?,
            None => (given.unwrap_or(DataType::Null), None),
        };
        let (is_declared, is_in_table) = (declared.is_some(), in_table.is_some());
        Ok(Column { name: self.name, data_type, is_declared, is_in_table, date_format })
    }

    fn type_in_files(&self) -> Result<Option<DataType>> {
        let mut types = self.types.iter().filter(|(data_type, _)| !data_type.is_null());
        let Some((first_type, first_file)) = types.next() else { return Ok(None) };
        let common = types.try_fold(first_type.clone(), |common, (data_type, file)| {
            typed::common_type(&common, data_type).with_context(|| {
                format!(
                    "column {:?} is {} in {first_file} but {} in {file}; choose its type with --type",
                    self.name,
                    type_name(first_type),
                    type_name(data_type)
                )
            })
        });
        common.map(Some)
    }
}

/// The load's columns, as one file names them.
#[derive(Clone)]
pub struct FileColumns {
    all: Arc<Columns>,
    file: usize,
}

impl FileColumns {
    pub fn options(&self) -> &ReadOptions {
        &self.all.options
    }

    pub fn count(&self) -> usize {
        self.all.columns.len()
    }

    pub fn has(&self, name: &str) -> bool {
        self.all.names[self.file].values().any(|own| own == name)
    }

    /// `read` gives the values under a name of the file. Columns without any are NULL.
    pub fn batch(
        &self,
        rows: usize,
        mut read: impl FnMut(&str, &Column) -> Result<Option<ArrayRef>>,
    ) -> Result<RecordBatch> {
        let mut arrays = Vec::new();
        for (position, field) in self.all.schema.fields().iter().enumerate() {
            let values = match self.all.names[self.file].get(&position) {
                Some(name) => read(name, &self.all.columns[position])?,
                None => None,
            };
            arrays.push(values.unwrap_or_else(|| new_null_array(field.data_type(), rows)));
        }
        Ok(RecordBatch::try_new(self.all.schema.clone(), arrays)?)
    }
}
