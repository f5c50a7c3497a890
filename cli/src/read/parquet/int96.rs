//! Chooses the unit of the 96-bit timestamps that Spark, Hive and Impala write.
//!
//! Arrow reads them as nanoseconds, and silently wraps a date such as 9999-12-31.

use std::sync::Arc;

use anyhow::{Result, bail};
use arrow::{
    array::AsArray,
    compute::cast,
    datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, TimeUnit},
};
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder},
    },
    basic::Type,
};

use crate::read::source::Source;

/// `schema`, with microseconds for each such column unless its values need nanoseconds.
pub fn with_exact_units(
    source: &Source,
    footer: &ArrowReaderMetadata,
    mut schema: SchemaRef,
) -> Result<SchemaRef> {
    for (position, column) in footer.parquet_schema().root_schema().get_fields().iter().enumerate()
    {
        if !column.is_primitive() || column.get_physical_type() != Type::INT96 {
            continue;
        }
        let [coarse, fine] = [TimeUnit::Microsecond, TimeUnit::Nanosecond]
            .map(|unit| with_unit(&schema, position, unit));
        let read = |schema: &SchemaRef| {
            let options = ArrowReaderOptions::new().with_schema(schema.clone());
            let typed = ArrowReaderMetadata::try_new(footer.metadata().clone(), options)?;
            ParquetRecordBatchReaderBuilder::new_with_metadata(source.clone(), typed)
                .with_projection(ProjectionMask::roots(footer.parquet_schema(), [position]))
                .build()
        };
        let (mut has_nanoseconds, mut is_far) = (false, false);
        for (coarse, fine) in read(&coarse)?.zip(read(&fine)?) {
            let (coarse, fine) = (
                cast(coarse?.column(0), &DataType::Int64)?,
                cast(fine?.column(0), &DataType::Int64)?,
            );
            let pairs =
                coarse.as_primitive::<Int64Type>().iter().zip(fine.as_primitive::<Int64Type>());
            for (microseconds, nanoseconds) in pairs.filter_map(|(coarse, fine)| coarse.zip(fine)) {
                let (scaled, overflows) = microseconds.overflowing_mul(1000);
                has_nanoseconds |= scaled != nanoseconds;
                is_far |= overflows;
            }
        }
        schema = match (has_nanoseconds, is_far) {
            (false, _) => coarse,
            (true, false) => fine,
            (true, true) => bail!(
                "column {:?} has nanoseconds and years outside 1677 to 2262, and no type holds both",
                column.name()
            ),
        };
    }
    Ok(schema)
}

fn with_unit(schema: &Schema, position: usize, unit: TimeUnit) -> SchemaRef {
    let mut fields = schema.fields().to_vec();
    if let DataType::Timestamp(_, zone) = fields[position].data_type() {
        let data_type = DataType::Timestamp(unit, zone.clone());
        fields[position] = Arc::new(Field::clone(&fields[position]).with_data_type(data_type));
    }
    Arc::new(Schema::new(fields))
}
