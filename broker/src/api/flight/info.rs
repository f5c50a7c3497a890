//! What drivers are told about the dialect and its types.

use std::collections::BTreeMap;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
use arrow_flight::{
    error::Result,
    sql::{
        Nullable, Searchable, SqlInfo, SqlNullOrdering, SqlSupportedCaseSensitivity,
        SqlSupportedTransaction, XdbcDataType,
        metadata::{
            SqlInfoData, SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoData,
            XdbcTypeInfoDataBuilder,
        },
    },
};

use crate::sql::type_name;

/// The JDBC driver throws on a question that has no answer, so this covers those that it asks.
pub fn features() -> Result<SqlInfoData> {
    use SqlInfo::*;
    let mut info = SqlInfoDataBuilder::new();
    for (name, text) in [
        (FlightSqlServerName, "Tamis"),
        (FlightSqlServerVersion, env!("CARGO_PKG_VERSION")),
        (FlightSqlServerArrowVersion, arrow::ARROW_VERSION),
        (SqlIdentifierQuoteChar, "\""),
        (SqlSearchStringEscape, "\\"),
        (SqlExtraNameCharacters, ""),
        (SqlCatalogTerm, "catalog"),
        (SqlSchemaTerm, "schema"),
        (SqlProcedureTerm, "procedure"),
    ] {
        info.append(name, text);
    }
    for name in [
        FlightSqlServerSql,
        FlightSqlServerBulkIngestion,
        SqlAllTablesAreSelectable,
        SqlSupportsColumnAliasing,
        SqlNullPlusNullIsNull,
        SqlSupportsTableCorrelationNames,
        SqlSupportsExpressionsInOrderBy,
        SqlSupportsOrderByUnrelated,
        SqlCorrelatedSubqueriesSupported,
        SqlCatalogAtStart,
    ] {
        info.append(name, true);
    }
    for name in [
        FlightSqlServerReadOnly,
        FlightSqlServerSubstrait,
        FlightSqlServerCancel,
        FlightSqlServerIngestTransactionsSupported,
        SqlDdlCatalog,
        SqlDdlSchema,
        SqlDdlTable,
        SqlSupportsDifferentTableCorrelationNames,
        SqlSupportsLikeEscapeClause,
        SqlSupportsNonNullableColumns,
        SqlSupportsIntegrityEnhancementFacility,
        SqlSelectForUpdateSupported,
        SqlStoredProceduresSupported,
        SqlMaxRowSizeIncludesBlobs,
        SqlTransactionsSupported,
        SqlDataDefinitionCausesTransactionCommit,
        SqlDataDefinitionsInTransactionsIgnored,
        SqlBatchUpdatesSupported,
        SqlSavepointsSupported,
        SqlNamedParametersSupported,
        SqlLocatorsUpdateCopy,
        SqlStoredFunctionsUsingCallSyntaxSupported,
    ] {
        info.append(name, false);
    }
    // Each is an enum's number, or a mask with a bit for each of an enum's values.
    for (name, code) in [
        (FlightSqlServerTransaction, SqlSupportedTransaction::None as i32),
        (SqlIdentifierCase, SqlSupportedCaseSensitivity::SqlCaseSensitivityCaseInsensitive as i32),
        (SqlNullOrdering, self::SqlNullOrdering::SqlNullsSortedHigh as i32),
        (SqlSupportedGroupBy, 0b11),
        (SqlSupportedGrammar, 0b1),
        (SqlAnsi92SupportedLevel, 0),
        (SqlOuterJoinsSupportLevel, 0b110),
        (SqlSchemasSupportedActions, 0),
        (SqlCatalogsSupportedActions, 0),
        (SqlSupportedPositionedCommands, 0),
        (SqlSupportedSubqueries, 0b111),
        (SqlSupportedUnions, 0b11),
        (SqlSupportedTransactionsIsolationLevels, 0b1),
        (SqlSupportedResultSetTypes, 0b10),
    ] {
        info.append(name, code);
    }
    // These lists are of JDBC's escape functions, and of keywords beyond the standard's.
    for name in [
        SqlKeywords,
        SqlNumericFunctions,
        SqlStringFunctions,
        SqlSystemFunctions,
        SqlDatetimeFunctions,
    ] {
        info.append(name, Vec::<String>::new());
    }
    info.append(SqlDefaultTransactionIsolation, 0_i64);
    info.append(SqlSupportsConvert, BTreeMap::<i32, Vec<i32>>::new());
    // The limits are numbered in a row, and 0 states none.
    for limit in SqlMaxBinaryLiteralLength as u32..=SqlMaxUsernameLength as u32 {
        if limit != SqlMaxRowSizeIncludesBlobs as u32 {
            info.append(limit, 0_i64);
        }
    }
    info.build()
}

pub fn types() -> Result<XdbcTypeInfoData> {
    use {DataType::*, XdbcDataType::*};
    let mut types = XdbcTypeInfoDataBuilder::new();
    for (data_type, code, literal_prefix) in [
        (Boolean, XdbcBit, None),
        (Int8, XdbcTinyint, None),
        (Int16, XdbcSmallint, None),
        (Int32, XdbcInteger, None),
        (Int64, XdbcBigint, None),
        (UInt8, XdbcTinyint, None),
        (UInt16, XdbcSmallint, None),
        (UInt32, XdbcInteger, None),
        (UInt64, XdbcBigint, None),
        (Float32, XdbcReal, None),
        (Float64, XdbcDouble, None),
        (Decimal128(DECIMAL128_MAX_PRECISION, 0), XdbcDecimal, None),
        (Utf8, XdbcVarchar, Some("'")),
        (Binary, XdbcVarbinary, Some("X'")),
        (Date32, XdbcDate, Some("DATE '")),
        (Timestamp(TimeUnit::Microsecond, None), XdbcTimestamp, Some("TIMESTAMP '")),
        (
            Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            XdbcTimestamp,
            Some("TIMESTAMPTZ '"),
        ),
    ] {
        let is_decimal = data_type.is_decimal();
        types.append(XdbcTypeInfo {
            type_name: if is_decimal { "DECIMAL".into() } else { type_name(&data_type) },
            data_type: code,
            sql_data_type: code,
            column_size: is_decimal.then_some(DECIMAL128_MAX_PRECISION.into()),
            create_params: is_decimal.then(|| vec!["precision".into(), "scale".into()]),
            literal_prefix: literal_prefix.map(Into::into),
            literal_suffix: literal_prefix.map(|_| "'".into()),
            nullable: Nullable::NullabilityNullable,
            case_sensitive: data_type == Utf8,
            searchable: if data_type == Utf8 { Searchable::Full } else { Searchable::Basic },
            unsigned_attribute: data_type.is_numeric().then(|| data_type.is_unsigned_integer()),
            fixed_prec_scale: is_decimal,
            ..XdbcTypeInfo::default()
        });
    }
    types.build()
}
