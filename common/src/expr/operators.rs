//! The binary operators that the wire form and DataFusion share.

use datafusion::logical_expr::Operator as Logical;
use tamis_proto::internal::Operator;

const PAIRS: [(Operator, Logical); 25] = [
    (Operator::And, Logical::And),
    (Operator::Or, Logical::Or),
    (Operator::Equal, Logical::Eq),
    (Operator::NotEqual, Logical::NotEq),
    (Operator::Less, Logical::Lt),
    (Operator::LessOrEqual, Logical::LtEq),
    (Operator::Greater, Logical::Gt),
    (Operator::GreaterOrEqual, Logical::GtEq),
    (Operator::Distinct, Logical::IsDistinctFrom),
    (Operator::NotDistinct, Logical::IsNotDistinctFrom),
    (Operator::Add, Logical::Plus),
    (Operator::Subtract, Logical::Minus),
    (Operator::Multiply, Logical::Multiply),
    (Operator::Divide, Logical::Divide),
    (Operator::Remainder, Logical::Modulo),
    (Operator::Concat, Logical::StringConcat),
    (Operator::Match, Logical::RegexMatch),
    (Operator::Imatch, Logical::RegexIMatch),
    (Operator::NotMatch, Logical::RegexNotMatch),
    (Operator::NotImatch, Logical::RegexNotIMatch),
    (Operator::BitAnd, Logical::BitwiseAnd),
    (Operator::BitOr, Logical::BitwiseOr),
    (Operator::BitXor, Logical::BitwiseXor),
    (Operator::ShiftLeft, Logical::BitwiseShiftLeft),
    (Operator::ShiftRight, Logical::BitwiseShiftRight),
];

pub(super) fn to_wire(operator: Logical) -> Option<Operator> {
    PAIRS.iter().find(|pair| pair.1 == operator).map(|pair| pair.0)
}

pub(super) fn to_logical(operator: Operator) -> Option<Logical> {
    PAIRS.iter().find(|pair| pair.0 == operator).map(|pair| pair.1)
}
