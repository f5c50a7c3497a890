use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Int64Array, IntervalMonthDayNanoArray, NullArray, StringArray},
    compute::cast,
    datatypes::{DataType, IntervalMonthDayNano, TimeUnit},
};
use datafusion::logical_expr::{Expr as Logical, case, col, lit};
use tamis_proto::internal::{Expr, expr::Kind};

use super::*;
use crate::functions::{in_operand, operand, scalar};

/// Columns are named by their numbers.
fn wire(expr: &Logical) -> Option<Expr> {
    to_wire(expr, &|column| Some(Expr { kind: Some(Kind::Column(column.name.parse().ok()?)) }))
}

#[test]
fn values_survive_the_wire() {
    let numbers: ArrayRef = Arc::new(Int64Array::from(vec![Some(-3), None, Some(7)]));
    let types = [
        DataType::Int16,
        DataType::Float32,
        DataType::Boolean,
        DataType::Utf8View,
        DataType::Decimal128(30, 2),
        DataType::Decimal256(50, 2),
        DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        DataType::new_list(DataType::Int64, true),
    ];
    let others: [ArrayRef; 3] = [
        Arc::new(NullArray::new(2)),
        Arc::new(StringArray::from(Vec::<&str>::new())),
        Arc::new(IntervalMonthDayNanoArray::from(vec![IntervalMonthDayNano::new(1, 2, 3)])),
    ];
    for values in types.iter().map(|to| cast(&numbers, to).unwrap()).chain(others) {
        assert_eq!(&decode_values(&encode_values(&values).unwrap()).unwrap(), &values);
    }
}

#[test]
fn a_compiled_expression_reads_only_its_columns() {
    let named = case(col("2")).when(lit(1_i64), col("0")).otherwise(lit("other")).unwrap();
    let expr = wire(&scalar()["upper"].call(vec![named])).unwrap();
    let compiled =
        Compiled::new(&expr, &[DataType::Utf8, DataType::Null, DataType::Int64]).unwrap();
    assert_eq!(compiled.columns, [0, 2]);
    let inputs: Vec<ArrayRef> =
        vec![Arc::new(StringArray::from(vec!["a", "b"])), Arc::new(Int64Array::from(vec![1, 2]))];
    let expected: ArrayRef = Arc::new(StringArray::from(vec!["A", "OTHER"]));
    assert_eq!(&compiled.evaluate(inputs, 2).unwrap(), &expected);
    assert_eq!(
        describe(&map_columns(&expr, &|column| column + 1), &|column| format!("c{column}")),
        "upper(CASE c3 WHEN 1 THEN c1 ELSE 'other' END)"
    );
}

#[test]
fn a_long_chain_is_flat_and_a_deep_tree_is_kept_back() {
    let tests = (0..200_i64).map(|value| col("0").eq(lit(value)));
    let chain = wire(&tests.reduce(Logical::or).unwrap()).unwrap();
    assert_eq!(operator_of(&chain).unwrap().1.len(), 200);
    assert_eq!(wire(&(0..60).fold(col("0"), |sum, _| sum / lit(1))), None);
}

#[test]
fn the_clock_is_not_sent_to_servers() {
    assert_eq!(wire(&scalar()["now"].call(Vec::new())), None);
}

#[test]
fn operands_become_literals() {
    let operands: [ArrayRef; 2] =
        [Arc::new(Int64Array::from(vec![5])), Arc::new(Int64Array::from(vec![1, 2]))];
    let expr = col("0").gt(operand(0, DataType::Int64)).or(in_operand(col("0"), 1));
    let expected =
        col("0").gt(lit(5_i64)).or(col("0").in_list(vec![lit(1_i64), lit(2_i64)], false));
    assert_eq!(substitute(expr, &operands).unwrap(), expected);
}
