//! An expression that is ready to evaluate.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use datafusion::{
    common::DFSchema,
    logical_expr::{
        ColumnarValue, execution_props::ExecutionProps,
        physical_planning_context::PhysicalPlanningContext,
    },
    physical_expr::{PhysicalExpr, create_physical_expr},
};
use tamis_proto::internal::{Expr, expr::Kind};

use super::{columns_of, from_wire::Reader, malformed};
use crate::{Result, functions};

#[derive(Clone, Debug)]
pub struct Compiled {
    pub data_type: DataType,
    /// The columns that it reads: distinct and ascending.
    pub columns: Vec<usize>,
    /// Whether equal inputs can give different results.
    pub is_volatile: bool,
    /// `None` for a bare column.
    physical: Option<(Arc<dyn PhysicalExpr>, SchemaRef)>,
}

impl Compiled {
    pub fn is_column(&self) -> bool {
        self.physical.is_none()
    }

    pub fn new(expr: &Expr, input_types: &[DataType]) -> Result<Self> {
        Self::with_operands(expr, input_types, &[])
    }

    pub(crate) fn with_operands(
        expr: &Expr,
        input_types: &[DataType],
        operands: &[ArrayRef],
    ) -> Result<Self> {
        let columns = columns_of(expr);
        let type_of = |column: usize| input_types.get(column).cloned().ok_or_else(malformed);
        if let Some(Kind::Column(column)) = expr.kind {
            let data_type = type_of(column as usize)?;
            return Ok(Self { data_type, columns, is_volatile: false, physical: None });
        }
        let field = |&column: &usize| Ok(Field::new(column.to_string(), type_of(column)?, true));
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Result<Vec<_>>>()?));
        let logical = Reader { operands }.read(expr)?;
        let mut props = ExecutionProps::new();
        props.config_options = Some(Arc::clone(functions::config()));
        let physical = create_physical_expr(
            &logical,
            &DFSchema::try_from(Arc::clone(&schema))?,
            &props,
            &PhysicalPlanningContext::default(),
        )?;
        Ok(Self {
            data_type: physical.data_type(&schema)?,
            columns,
            is_volatile: logical.is_volatile(),
            physical: Some((physical, schema)),
        })
    }

    /// `inputs` has an array of `rows` values for each of [`Self::columns`].
    pub fn evaluate(&self, mut inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let Some((physical, schema)) = &self.physical else {
            return inputs.pop().ok_or_else(malformed);
        };
        // A constant that fails must not fail a query in which no row needs it.
        if rows == 0 {
            return Ok(arrow::array::new_empty_array(&self.data_type));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(Arc::clone(schema), inputs, &options)?;
        let result = physical.evaluate(&batch)?;
        if let ColumnarValue::Scalar(value) = &result {
            let bytes = value.size().saturating_sub(size_of_val(value)).saturating_mul(rows);
            functions::check_size("a constant", bytes)?;
        }
        Ok(result.into_array(rows)?)
    }
}
