//! A size check for the functions whose result can be far larger than their arguments, at once or
//! by doubling at each level of nesting.
//!
//! No memory budget sees what a scalar function allocates, and planning calls them too.

use std::{any::Any, sync::Arc};

use arrow::{
    array::{Array, ArrayRef},
    compute::concat,
    datatypes::{DataType, FieldRef},
};
use datafusion::{
    common::Result,
    logical_expr::{
        ColumnarValue, Documentation, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
        ScalarUDFImpl, Signature,
    },
};

use super::sizes::Growth;
use crate::Error;

/// Leaves 4 KiB for each row of a full segment.
const MAX_RESULT_BYTES: usize = 256 << 20;

pub(crate) fn check_size(what: &str, bytes: usize) -> crate::Result<()> {
    if bytes <= MAX_RESULT_BYTES {
        return Ok(());
    }
    let limit = MAX_RESULT_BYTES >> 20;
    Err(Error::TooLarge(format!("{what} would take more than {limit} MiB for one batch of rows")))
}

/// Returns a function that does not grow its input, or is already checked, as it is.
pub(super) fn bounded(inner: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    let is_checked = (inner.inner().as_ref() as &dyn Any).is::<Bounded>();
    match Growth::of(inner.name()).filter(|_| !is_checked) {
        Some(growth) => Arc::new(Bounded { inner, growth }.into()),
        None => inner,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded {
    inner: Arc<ScalarUDF>,
    growth: Growth,
}

impl Bounded {
    /// Where the bound is loose, runs a few rows at a time and goes by what they really take.
    fn invoke_in_parts(&self, args: &ScalarFunctionArgs, bounds: &[usize]) -> Result<ArrayRef> {
        let (mut parts, mut start, mut bytes) = (Vec::new(), 0, 0);
        while start < bounds.len() {
            check_size(self.name(), bounds[start])?;
            let mut bound = 0_usize;
            let fitting = bounds[start..].iter().take_while(|&&row| {
                bound = bound.saturating_add(row);
                bound <= MAX_RESULT_BYTES
            });
            let rows = fitting.count();
            let slice = |argument: &ColumnarValue| match argument {
                ColumnarValue::Array(array) => array.slice(start, rows).into(),
                scalar => scalar.clone(),
            };
            let slices = args.args.iter().map(slice).collect();
            let part = ScalarFunctionArgs { args: slices, number_rows: rows, ..args.clone() };
            let part = self.inner.invoke_with_args(part)?.into_array(rows)?;
            bytes += part.get_buffer_memory_size();
            check_size(self.name(), bytes)?;
            parts.push(part);
            start += rows;
        }
        Ok(concat(&parts.iter().map(Arc::as_ref).collect::<Vec<_>>())?)
    }
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn aliases(&self) -> &[String] {
        self.inner.aliases()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.inner.return_type(types)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        self.inner.return_field_from_args(args)
    }

    fn is_strict(&self) -> bool {
        self.inner.inner().is_strict()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.inner.documentation()
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let bounds = self.growth.bounds(&args.args, args.number_rows)?;
        let total = bounds.iter().copied().fold(0, usize::saturating_add);
        if total > MAX_RESULT_BYTES && self.growth.is_loose() {
            return Ok(self.invoke_in_parts(&args, &bounds)?.into());
        }
        check_size(self.name(), total)?;
        self.inner.invoke_with_args(args)
    }
}
