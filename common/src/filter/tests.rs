//! A bound predicate must select the rows that DataFusion does when it evaluates the clause.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray},
    compute::{cast, filter, take},
    datatypes::{DataType, DataType::*, TimeUnit},
};
use datafusion::{
    common::DFSchema,
    logical_expr::{self as logical, Expr as Logical, Operator, binary_expr, col, lit},
    prelude::SessionContext,
    scalar::ScalarValue,
};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tamis_proto::internal::{Expr, expr::Kind};
use tamis_vector::{Predicate, Scalar, Test, Vector};

use super::{Bound, Filter};
use crate::{
    expr::{substitute, to_wire},
    functions::{in_operand, operand, scalar},
};

const ROWS: usize = 48;

/// Texts to cast to any type, separated by spaces. Those that a type cannot hold become NULL.
const NUMBERS: &str = "0 -0.0 1 -1 2 7 0.1 7.5 -7.5 0.101 127 -128 255 70000 16777217 NaN inf -inf \
    9007199254740992 9007199254740993 9223372036854775807 -9223372036854775808 9223372036854775808 \
    18446744073709551615 1e30 null";
const TIMES: &str = "1969-12-31 1969-12-31T23:59:58.5 1969-12-31T23:59:59 1969-12-31T23:59:59.999 \
    1970-01-01 1970-01-01T00:00:00.000000001 1970-01-01T00:00:01.5 1970-01-02 2024-02-29T12:00:00 null";
const TEXTS: &str = r" a ab abz ac b é a% a_ % %% ab% a%z _b a\% a\%% a\ \\ ";

/// A stored type, and what it is cast to for a comparison.
fn families() -> Vec<(DataType, Vec<DataType>)> {
    let time = |unit, zone: Option<&str>| Timestamp(unit, zone.map(Into::into));
    let times = vec![
        Date32,
        time(TimeUnit::Second, None),
        time(TimeUnit::Nanosecond, Some("+00:00")),
        time(TimeUnit::Millisecond, Some("+12:00")),
    ];
    vec![
        (Int64, vec![Float64, Decimal128(20, 0), Decimal128(35, 15)]),
        (Utf8, vec![Utf8View, Binary]),
        (Boolean, vec![]),
        (Int8, vec![Int64, Float64, Float32]),
        (UInt8, vec![UInt64, Int16]),
        (UInt64, vec![Decimal128(20, 0), Float64]),
        (Float32, vec![Float64]),
        (Float64, vec![]),
        (Decimal128(12, 2), vec![Float64, Decimal128(30, 15), Decimal128(15, 3)]),
        (Decimal128(30, 2), vec![Float64, Decimal128(38, 4)]),
        (Date32, times.clone()),
        (time(TimeUnit::Millisecond, None), times.clone()),
        (time(TimeUnit::Microsecond, Some("+12:00")), times),
    ]
}

fn values(rng: &mut StdRng, data_type: &DataType, count: usize) -> ArrayRef {
    let pool = match data_type {
        _ if data_type.is_temporal() => TIMES,
        _ if data_type.is_numeric() => NUMBERS,
        Boolean => "true false null",
        _ => TEXTS,
    };
    let pool: StringArray = pool.split(' ').map(Some).chain([None]).collect();
    let pool = cast(&pool, data_type).unwrap();
    let valid = filter(&pool, &arrow::compute::is_not_null(&pool).unwrap()).unwrap();
    let rows =
        (0..count).map(|_| rng.random_bool(0.9).then(|| rng.random_range(0..valid.len() as i64)));
    take(&valid, &rows.collect::<Int64Array>(), None).unwrap()
}

struct Clauses {
    rng: StdRng,
    /// The columns to test. Few, so that parts of a clause meet on one.
    columns: [usize; 2],
    operands: Vec<ArrayRef>,
}

impl Clauses {
    fn slot(&mut self, values: ArrayRef) -> u32 {
        self.operands.push(values);
        self.operands.len() as u32 - 1
    }

    fn constant(&mut self, data_type: &DataType) -> Logical {
        let value = values(&mut self.rng, data_type, 1);
        match self.rng.random() {
            true => lit(ScalarValue::try_from_array(&value, 0).unwrap()),
            false => operand(self.slot(value), data_type.clone()),
        }
    }

    fn test(&mut self) -> Logical {
        use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
        let column = *self.columns.choose(&mut self.rng).unwrap();
        let (stored, casts) = families().swap_remove(column);
        let (value, data_type) = match casts.choose(&mut self.rng).filter(|_| self.rng.random()) {
            Some(to) => (logical::cast(col(column.to_string()), to.clone()), to.clone()),
            None => (col(column.to_string()), stored),
        };
        let operators = [Eq, Eq, NotEq, Lt, LtEq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom];
        let operator = *operators.choose(&mut self.rng).unwrap();
        let (first, second) = (self.constant(&data_type), self.constant(&data_type));
        match self.rng.random_range(0..12) {
            0 => value.is_null(),
            1 => value.between(first, second),
            2 => value.in_list(vec![first, second], self.rng.random()),
            3 => {
                let count = self.rng.random_range(0..6);
                let items = values(&mut self.rng, &data_type, count);
                in_operand(value, self.slot(items))
            }
            4 | 5 if data_type == Boolean => value,
            4..=7 if data_type.is_string() => value.like(first),
            8 if data_type.is_string() => scalar()["starts_with"].call(vec![value, first]),
            9 => binary_expr(value.clone(), operator, value),
            10 => binary_expr(first, operator, value),
            _ => binary_expr(value, operator, first),
        }
    }

    fn clause(&mut self, depth: u32) -> Logical {
        if depth == 0 {
            return self.test();
        }
        let inner = self.clause(depth - 1);
        match self.rng.random_range(0..14) {
            0..4 => inner.and(self.clause(depth - 1)),
            4..8 => inner.or(self.clause(depth - 1)),
            8 => inner.is_not_true(),
            9 => inner.is_false(),
            10 => inner.eq(self.constant(&Boolean)),
            11 => inner.is_unknown(),
            _ => !inner,
        }
    }
}

fn bind(clause: &Logical, types: &[DataType], operands: &[ArrayRef]) -> Bound {
    let column = |column: &datafusion::common::Column| {
        Some(Expr { kind: Some(Kind::Column(column.name.parse().unwrap())) })
    };
    Filter::new(Some(&to_wire(clause, &column).unwrap()), types).unwrap().bind(operands).unwrap()
}

fn passes(test: &Test, value: Option<Scalar<'_>>) -> bool {
    let Some(value) = value else { return matches!(test, Test::Null) };
    match (test, value) {
        (Test::Null, _) => false,
        (Test::NotNull, _) => true,
        (Test::In(set), _) => set.contains(value),
        (Test::NotIn(set), _) => !set.contains(value),
        (Test::Words { low, high }, Scalar::Word(word)) => (low..=high).contains(&&word),
        (Test::Texts { low, high }, Scalar::Text(text)) => {
            text >= &low[..] && high.as_ref().is_none_or(|high| text < &high[..])
        }
        (Test::Contains { needle, truth }, Scalar::Text(text)) => needle.is_in(text) == *truth,
        _ => panic!("{test:?} cannot test {value:?}"),
    }
}

fn holds(predicate: &Predicate, columns: &[Vector], opaque: &[Vec<bool>], row: usize) -> bool {
    match predicate {
        Predicate::All(parts) => parts.iter().all(|part| holds(part, columns, opaque, row)),
        Predicate::Any(parts) => parts.iter().any(|part| holds(part, columns, opaque, row)),
        Predicate::Column { column, test } => passes(test, columns[*column].get(row)),
        Predicate::Opaque(number) => opaque[*number][row],
    }
}

fn true_rows(outcomes: &ArrayRef) -> Vec<bool> {
    outcomes.as_boolean().iter().map(|outcome| outcome == Some(true)).collect()
}

#[test]
fn a_predicate_selects_the_rows_that_its_clause_does() {
    let state = SessionContext::new().state();
    let types: Vec<DataType> = families().into_iter().map(|family| family.0).collect();
    for seed in 0..30 {
        let mut rng = StdRng::seed_from_u64(seed);
        let arrays: Vec<ArrayRef> = types.iter().map(|each| values(&mut rng, each, ROWS)).collect();
        let vectors: Vec<_> =
            arrays.iter().map(|array| Vector::from_arrow(array).unwrap()).collect();
        let named =
            arrays.iter().enumerate().map(|(i, array)| (i.to_string(), array.clone(), true));
        let batch = RecordBatch::try_from_iter_with_nullable(named).unwrap();
        let schema = DFSchema::try_from(batch.schema()).unwrap();
        for round in 0..60 {
            let columns = [(); 2].map(|()| rng.random_range(0..types.len()));
            let mut clauses =
                Clauses { rng: StdRng::from_rng(&mut rng), columns, operands: Vec::new() };
            let clause = clauses.clause(round % 4);
            let bound = bind(&clause, &types, &clauses.operands);
            let opaque = bound.opaque.iter().map(|part| {
                let inputs = part.columns.iter().map(|&column| arrays[column].clone()).collect();
                true_rows(&part.evaluate(inputs, ROWS).unwrap())
            });
            let opaque: Vec<_> = opaque.collect();
            let selected: Vec<_> =
                (0..ROWS).map(|row| holds(&bound.predicate, &vectors, &opaque, row)).collect();

            let clause = substitute(clause, &clauses.operands).unwrap();
            let plain = datafusion::physical_expr::create_physical_expr(
                &clause,
                &schema,
                state.execution_props(),
                &Default::default(),
            );
            let expected = plain.unwrap().evaluate(&batch).unwrap().into_array(ROWS).unwrap();
            assert_eq!(
                selected,
                true_rows(&expected),
                "seed {seed}: {clause} as {:?}",
                bound.predicate
            );
        }
    }
}

#[test]
fn an_and_has_one_part_for_each_column_and_the_cheap_ones_first() {
    let (n, s) = (|| logical::cast(col("0"), Float64), || col("1"));
    let clause = s()
        .like(lit("ab%z"))
        .and(col("2").eq(lit(1_i64)).or(col("2").eq(operand(0, Int64))))
        .and(n().gt(lit(6.5)))
        .and(n().lt_eq(lit(8.5)));
    let bound = bind(&clause, &[Int32, Utf8, Int64], &[Arc::new(Int64Array::from(vec![4]))]);
    let Predicate::All(parts) = &bound.predicate else { panic!("{bound:?}") };
    let [
        Predicate::Column { column: 0, test: Test::Words { low: 7, high: 8 } },
        Predicate::Column { column: 2, test: Test::In(set) },
        Predicate::Column { column: 1, test: Test::Texts { low, high: Some(high) } },
        Predicate::Opaque(0),
    ] = &parts[..]
    else {
        panic!("{parts:?}")
    };
    assert_eq!(set.iter().collect::<Vec<_>>(), [Scalar::Word(1), Scalar::Word(4)]);
    assert_eq!((&low[..], &high[..]), (&b"ab"[..], &b"ac"[..]));
}
