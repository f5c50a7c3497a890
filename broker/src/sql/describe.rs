//! What a statement takes and returns, without running it.

mod params;

use std::{sync::Arc, time::Duration};

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use quick_cache::{Weighter, sync::Cache};
use tamis_common::{
    Result, Spread,
    catalog::{Snapshot, Version},
};

use super::{
    Engine, Prepared, Request, explain,
    parse::{self, Mode, Select, Statement},
    plan::Table,
    planner::{Planner, Resolved, result_schema},
    shape::{self, Shape},
    tables::Tables,
};

/// Far more than any statement within the limits takes to plan.
const TIMEOUT: Duration = Duration::from_secs(30);
const CAPACITY_BYTES: usize = 4 << 20;
/// What an entry holds for its tables, and for each of its columns and parameters, roughly.
const BYTES_PER_PART: usize = 256;

#[derive(Clone, Debug)]
pub struct Described {
    /// If it depends on a parameter of unknown type, that is taken to be text.
    pub schema: SchemaRef,
    /// The type of each of `$1`, `$2` and so on, where the statement implies one.
    pub params: Vec<Option<DataType>>,
}

struct Entry {
    tables: Vec<Table>,
    described: Described,
}

#[derive(Clone)]
struct BySize;

impl Weighter<String, Arc<Entry>> for BySize {
    fn weight(&self, sql: &String, entry: &Arc<Entry>) -> u64 {
        let parts = 1 + entry.described.schema.fields().len() + entry.described.params.len();
        (sql.len() + parts * BYTES_PER_PART) as u64
    }
}

/// Of statements with parameters, by their text. The plan cache describes the others.
pub struct Descriptions(Cache<String, Arc<Entry>, BySize>);

impl Default for Descriptions {
    fn default() -> Self {
        Self(Cache::with_weighter(CAPACITY_BYTES / BYTES_PER_PART, CAPACITY_BYTES as u64, BySize))
    }
}

fn schema_in(mode: Mode, rows: &SchemaRef) -> SchemaRef {
    if mode == Mode::Run { rows.clone() } else { explain::schema() }
}

impl Engine {
    pub async fn describe(
        &self,
        sql: &str,
        may_read: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Described> {
        let allowance = self.compute.allow(TIMEOUT);
        let _stop = allowance.control.cancel_on_drop();
        let tables = Tables { catalog: &self.catalog, version: Version::Latest, may_read };
        let request = Request::new(&allowance, tables, sql, &[])?;
        if let Some(entry) = self.descriptions.0.get(sql)
            && request.tables.still_matching(&entry.tables).await?.is_some()
        {
            return Ok(entry.described.clone());
        }
        let text = sql.to_owned();
        if allowance.call(request.spread, move || Ok(shape::has_params(&text))).await?
            && let Some(entry) = Box::pin(self.describe_afresh(&request, sql)).await?
        {
            let described = entry.described.clone();
            self.descriptions.0.insert(sql.to_owned(), Arc::new(entry));
            return Ok(described);
        }
        let schema = match self.prepare(&request, sql, &[]).await? {
            Prepared::Listing { batch, .. } => batch.schema(),
            Prepared::Plan { plan, .. } => schema_in(plan.mode, &plan.schema),
        };
        Ok(Described { schema, params: Vec::new() })
    }

    /// `None` for a statement that the catalog answers.
    async fn describe_afresh(&self, request: &Request<'_>, sql: &str) -> Result<Option<Entry>> {
        let (text, planner) = (sql.to_owned(), self.planner.clone());
        let parsed = request.allowance.call(Spread::Serial, move || parse::parse(&text)).await?;
        let Statement::Select(select) = parsed else { return Ok(None) };
        let named = request.tables.find_all(&select.references).await?;
        let describe = move || describe(&planner, select, &named).map(Some);
        request.allowance.call(Spread::Serial, describe).await
    }
}

fn describe(planner: &Planner, select: Select, named: &[Arc<Snapshot>]) -> Result<Entry> {
    let mode = select.mode;
    let Resolved { query, names, snapshots, tables } = Resolved::new(select, named)?;
    let shape_of = |params| Shape { text: String::new(), params, slots: Vec::new() };
    let untyped = planner.bind(query.clone(), tables.clone(), &shape_of(Vec::new()))?;
    let params = params::types(&untyped)?;
    let analyze = |unknown: &DataType| {
        let null = |implied: &Option<DataType>| {
            ScalarValue::try_from(implied.as_ref().map_or(unknown.clone(), params::as_sent)).ok()
        };
        let shape = shape_of(params.iter().map(null).collect());
        planner.analyze(planner.bind(query.clone(), tables.clone(), &shape)?, &shape)
    };
    // Where text will not do, as in `round(x, $1)`, an untyped NULL mostly does.
    let plan = analyze(&DataType::Utf8).or_else(|_| analyze(&DataType::Null))?;
    Ok(Entry {
        tables: snapshots.iter().map(|snapshot| Table::of(snapshot, false)).collect(),
        described: Described { schema: schema_in(mode, &result_schema(&plan, &names)), params },
    })
}
