//! The tables that one request can see.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::Ident;
use tamis_common::{
    Error, Result,
    catalog::{Catalog, Snapshot, Version, Visible},
};

use super::{parse::Reference, plan::Table};

pub struct Tables<'a> {
    pub catalog: &'a Catalog,
    pub version: Version,
    pub may_read: Visible<'a>,
}

impl Tables<'_> {
    pub async fn readable(&self) -> Result<Vec<Arc<Snapshot>>> {
        self.catalog.tables(self.may_read).await
    }

    /// The tables of a cached plan, unless one has gone or been replaced.
    pub async fn still_matching(&self, tables: &[Table]) -> Result<Option<Vec<Arc<Snapshot>>>> {
        let mut snapshots = Vec::with_capacity(tables.len());
        for table in tables {
            if !(self.may_read)(&table.name) {
                return Ok(None);
            }
            match self.catalog.table_among(&table.name, self.version, self.may_read).await {
                Ok(snapshot) if table.matches(&snapshot) => snapshots.push(snapshot),
                Ok(_) | Err(Error::NotFound(_)) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        Ok(Some(snapshots))
    }

    /// One snapshot for each reference. All references to a table see the same version.
    pub async fn find_all(&self, references: &[Reference]) -> Result<Vec<Arc<Snapshot>>> {
        let mut snapshots: Vec<Arc<Snapshot>> = Vec::new();
        for reference in references {
            let found = self.find(&reference.table).await?;
            snapshots.push(
                snapshots.iter().find(|known| known.name == found.name).cloned().unwrap_or(found),
            );
        }
        Ok(snapshots)
    }

    /// Tells the caller nothing about tables that it may not read, not even that they exist.
    pub async fn find(&self, written: &Ident) -> Result<Arc<Snapshot>> {
        let name = written.value.to_ascii_lowercase();
        if !(self.may_read)(&name) {
            return Err(Error::Forbidden(format!("this caller may not read the table {name}")));
        }
        self.catalog.table_among(&name, self.version, self.may_read).await
    }
}
