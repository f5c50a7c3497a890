//! From rows as they were sent to files that are durable, but in no commit yet. Loads and rewrites
//! all take this one way.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::RecordBatch,
    datatypes::{Schema, SchemaRef},
};
use bytes::Bytes;
use tamis_common::{
    Allowance, Error, Result, Spread,
    catalog::{Settings, Snapshot, Staged, column_index},
};
use tamis_proto::v1::TableSettings;

use super::{
    Loader, Rows,
    arrange::Arranger,
    columns::Columns,
    dealer::Dealer,
    layout::Layout,
    periods::{Clock, Moment},
    pieces::{self, Piece},
    sort::Order,
    unpack::Unpacker,
};

/// What the files are for.
pub struct Destination {
    pub table_id: String,
    pub table_rows: u64,
    pub columns: Columns,
    pub settings: Settings,
    pub changes: TableSettings,
    /// Where every row must lie.
    pub within: Option<Range<Moment>>,
}

impl Destination {
    pub fn new_table(table_id: String) -> Self {
        Self {
            table_id,
            table_rows: 0,
            columns: Columns::none(),
            settings: Settings::default(),
            changes: TableSettings::default(),
            within: None,
        }
    }

    pub fn of(table: &Snapshot) -> Self {
        let are_fixed = table.settings.fixed_columns;
        Self {
            table_rows: table.rows(),
            columns: Columns { schema: table.schema.clone(), are_fixed },
            settings: table.settings.clone(),
            ..Self::new_table(table.id.clone())
        }
    }
}

pub struct Pipeline<'a> {
    loader: &'a Loader,
    allowance: &'a Allowance,
    to: Destination,
    /// From the first message on, which may define the columns that the settings name.
    arranger: Option<Arranger>,
}

impl<'a> Pipeline<'a> {
    pub fn new(loader: &'a Loader, allowance: &'a Allowance, to: Destination) -> Self {
        Self { loader, allowance, to, arranger: None }
    }

    pub async fn push(&mut self, rows: Rows) -> Result<()> {
        let message = match rows {
            Rows::Batch(batch) => return self.push_batch(batch, None).await,
            Rows::Ipc(message) => message,
        };
        let (mut unpacker, mut whole) =
            (Unpacker::new(message.clone(), self.allowance), Some(message));
        loop {
            let batch;
            (unpacker, batch) = self.unpack(unpacker).await?;
            let is_last = unpacker.is_at_end();
            if let Some(batch) = batch {
                self.push_batch(batch, whole.take().filter(|_| is_last)).await?;
            }
            if is_last {
                return Ok(());
            }
        }
    }

    /// Known from the first message on, if the table has a time column.
    pub fn clock(&self) -> Option<Clock> {
        self.arranger.as_ref()?.order.clock
    }

    /// The columns that the rows came to have, and their files.
    pub async fn finish(self) -> Result<(SchemaRef, Staged)> {
        let arranger = self.arranger.ok_or_else(|| {
            Error::Invalid("a load must send at least one arrow_ipc, even with no rows".into())
        })?;
        Ok((self.to.columns.schema, arranger.finish().await?))
    }

    async fn unpack(&self, mut unpacker: Unpacker) -> Result<(Unpacker, Option<RecordBatch>)> {
        let unpack = move || unpacker.next_batch().map(|batch| (unpacker, batch));
        self.allowance.call(Spread::Serial, unpack).await.map_err(|error| match error {
            // Arrow panics on some malformed input.
            Error::Invalid(cause) | Error::Internal(cause) => {
                Error::Invalid(format!("arrow_ipc is not a complete Arrow IPC stream: {cause}"))
            }
            other => other,
        })
    }

    /// `message` holds exactly `sent`.
    async fn push_batch(
        &mut self,
        mut sent: RecordBatch,
        mut message: Option<Bytes>,
    ) -> Result<()> {
        loop {
            let (columns, rest, whole) = (self.to.columns.clone(), sent.clone(), message.take());
            let conform = move || first_piece(&rest, whole, &columns);
            let piece = self.allowance.call(Spread::Serial, conform).await?;
            let rows = piece.batch.num_rows();
            let arranger = self.arranger_for(piece.batch.schema()).await?;
            if rows > 0 {
                arranger.push(piece).await?;
            }
            if rows == sent.num_rows() {
                return Ok(());
            }
            sent = sent.slice(rows, sent.num_rows() - rows);
        }
    }

    /// A sort and a file each have one set of columns, so a change of those ends both.
    async fn arranger_for(&mut self, schema: SchemaRef) -> Result<&mut Arranger> {
        let mut arranger = match self.arranger.take() {
            Some(arranger) => arranger,
            None => self.start(&schema)?,
        };
        if !Arc::ptr_eq(&schema, &self.to.columns.schema) {
            arranger.flush().await?;
            self.to.columns.schema = schema;
        }
        Ok(self.arranger.insert(arranger))
    }

    fn start(&self, schema: &Schema) -> Result<Arranger> {
        let Destination { table_id, table_rows, settings, changes, within, .. } = &self.to;
        let settings = &settings.changed(changes, schema)?;
        if within.is_some() && settings.time_column.is_none() {
            return Err(Error::Invalid("replacing a range needs a time column".into()));
        }
        let columns = settings.sort_by.iter().map(|name| column_index(schema, name));
        let columns = columns.collect::<Result<_>>()?;
        let order = Order { clock: Clock::of(settings, schema), columns };
        let (builders, allowance) = (self.loader.builders.clone(), self.allowance.clone());
        let dealer =
            Dealer::new(builders, allowance.clone(), Layout::new(settings), table_id, *table_rows)?;
        let runtime = self.loader.engine.runtime().clone();
        Ok(Arranger::new(order, within.clone(), dealer, allowance, runtime))
    }
}

/// All of `sent`, with its `message`, if that is just what a server needs.
fn first_piece(sent: &RecordBatch, message: Option<Bytes>, columns: &Columns) -> Result<Piece> {
    let (held, fields) = (columns.schema.fields(), sent.schema_ref().fields());
    let is_as_stored = held.len() == fields.len()
        && held
            .iter()
            .zip(fields)
            .all(|(held, sent)| held.name() == sent.name() && held.data_type() == sent.data_type());
    let message = message.filter(|message| is_as_stored && pieces::is_piece(sent, message));
    let rows = if message.is_some() { sent.clone() } else { pieces::head(sent) };
    Ok(Piece { batch: columns.conform(&rows)?, message })
}
