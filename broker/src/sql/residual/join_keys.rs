//! Narrows a fragment to the rows that the joins above it can match.
//!
//! Once a hash join has read its smaller side, DataFusion offers the other side a condition on the
//! keys. Its ranges and lists become operands of the fragment's filter, so servers prune by them.

use std::sync::Arc;

use arrow::{array::ArrayRef, datatypes::DataType};
use datafusion::{
    common::ScalarValue,
    logical_expr::Operator as Comparison,
    physical_expr::{
        PhysicalExpr,
        expressions::{
            BinaryExpr, CastExpr, Column, DynamicFilterPhysicalExpr, InListExpr, Literal,
        },
        split_conjunction,
    },
};
use tamis_common::{Result, program::Program};
use tamis_proto::internal::{Cast, Expr, Fragment, Operation, Operator, expr::Kind};

use crate::{
    scatter::Scan,
    sql::{estimate::source_of, lower::all_of, plan::Run},
};

pub struct JoinKeys<'a> {
    fragment: &'a Fragment,
    column_types: &'a [DataType],
}

impl JoinKeys<'_> {
    /// `None` if the joins have nothing that the fragment can use.
    pub fn narrow(
        run: &Run,
        fragment: usize,
        filters: &[Arc<dyn PhysicalExpr>],
    ) -> Result<Option<Scan>> {
        let pushed = &run.plan.fragments[fragment];
        let Program { fragment, column_types, .. } = &*pushed.program;
        // A filter would change which rows these keep.
        if fragment.limit.is_some() || pushed.skip > 0 {
            return Ok(None);
        }
        let keys = JoinKeys { fragment, column_types };
        let (mut conditions, mut operands) = (Vec::new(), run.operands.clone());
        for filter in
            filters.iter().filter_map(|any| any.downcast_ref::<DynamicFilterPhysicalExpr>())
        {
            let condition = filter.current()?;
            for (column, operator, values) in
                split_conjunction(&condition).into_iter().filter_map(|part| keys.test(part))
            {
                let operand = Expr { kind: Some(Kind::Operand(operands.len() as u32)) };
                let test =
                    Operation { operator: operator.into(), arguments: vec![column, operand] };
                conditions.push(Expr { kind: Some(Kind::Operation(test)) });
                operands.push(values);
            }
        }
        if conditions.is_empty() {
            return Ok(None);
        }
        let filter = all_of(fragment.filter.iter().cloned().chain(conditions).collect());
        let snapshot = run.snapshots[pushed.table].clone();
        let program = Program::new(Fragment { filter, ..fragment.clone() }, &snapshot.schema)?;
        Ok(Some(Scan { snapshot, program: Arc::new(program), operands }))
    }

    /// A key, how it is compared, and with what.
    fn test(&self, condition: &Arc<dyn PhysicalExpr>) -> Option<(Expr, Operator, ArrayRef)> {
        let (key, operator, values) = match condition.downcast_ref::<InListExpr>() {
            Some(list) if !list.negated() => (list.expr(), Operator::In, list.list()),
            _ => {
                let comparison = condition.downcast_ref::<BinaryExpr>()?;
                let operator = match comparison.op() {
                    Comparison::GtEq => Operator::GreaterOrEqual,
                    Comparison::LtEq => Operator::LessOrEqual,
                    _ => return None,
                };
                (comparison.left(), operator, std::slice::from_ref(comparison.right()))
            }
        };
        let key = self.key(key)?;
        let literal =
            |value: &Arc<dyn PhysicalExpr>| Some(value.downcast_ref::<Literal>()?.value().clone());
        let values: Vec<_> = values.iter().map(literal).collect::<Option<_>>()?;
        let values = ScalarValue::iter_to_array(values).ok()?;
        // DataFusion and servers do not order NaN, the zeros or lists alike.
        let is_plain = !values.data_type().is_floating() && !values.data_type().is_nested();
        is_plain.then_some((key, operator, values))
    }

    /// A column of the table, which may be an integer that is widened.
    fn key(&self, key: &Arc<dyn PhysicalExpr>) -> Option<Expr> {
        let Some(cast) = key.downcast_ref::<CastExpr>() else {
            return source_of(self.fragment, key.downcast_ref::<Column>()?.index()).cloned();
        };
        let value = self.key(cast.expr())?;
        let Some(Kind::Column(column)) = value.kind else { return None };
        let (from, to) = (&self.column_types[column as usize], cast.cast_type());
        let widens = from.is_integer()
            && to.is_signed_integer()
            && from.primitive_width() < to.primitive_width();
        let cast = Cast { value: Some(value.into()), r#type: to.to_string(), null_on_error: false };
        widens.then(|| Expr { kind: Some(Kind::Cast(cast.into())) })
    }
}
