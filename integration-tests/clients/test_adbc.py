"""Flight SQL through the ADBC driver for Python."""

from contextlib import contextmanager
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest
from adbc_driver_flightsql import ConnectionOptions, DatabaseOptions, dbapi

NOON = datetime(2025, 6, 30, 12, 0, 0, 123456)
TYPED = pa.table(
    {
        "n": pa.array([-(2**63), 2**53 + 1, None]),
        "u": pa.array([0, 2**64 - 1, None], pa.uint64()),
        "x": [0.1, 1e300, None],
        "word": ["", "it's ? $1", None],
        "raw": [b"", b"\x00\xff", None],
        "ok": [False, True, None],
        "price": pa.array([Decimal("-0.01"), Decimal("10.50"), None], pa.decimal128(12, 2)),
        "day": [date(1969, 12, 31), NOON.date(), None],
        "ts": [datetime(1500, 1, 1), NOON, None],
        "tags": [[], ["a", None], None],
    }
)


@contextmanager
def connect(broker, options=None, **arguments):
    with (
        dbapi.connect(f"grpc://{broker}", options, autocommit=True, **arguments) as connection,
        connection.cursor() as cursor,
    ):
        yield cursor


@pytest.fixture(scope="module")
def cursor(broker):
    with connect(broker) as cursor:
        cursor.adbc_ingest("typed", TYPED)
        yield cursor


def rows(cursor, sql, *parameters):
    return cursor.execute(sql, parameters).fetchall()


def test_every_type_comes_back_as_it_went_in(cursor):
    assert cursor.execute("SELECT * FROM typed ORDER BY n").fetch_arrow_table() == TYPED
    empty = cursor.execute("SELECT * FROM typed WHERE n = 7").fetch_arrow_table()
    assert empty == TYPED.slice(0, 0)


@pytest.mark.parametrize("column", TYPED.column_names[:-1])
def test_a_value_of_every_type_finds_its_row(cursor, column):
    for row in range(2):
        value, n = TYPED.select([column]).slice(row, 1), TYPED["n"][row].as_py()
        assert cursor.execute(f"SELECT n FROM typed WHERE {column} = ?", value).fetchall() == [(n,)]


@pytest.mark.parametrize(
    ("condition", "value", "count"),
    [
        ("price < $1", Decimal("10.501"), 2),
        ("price = $1", Decimal("10.501"), 0),
        ("day < $1", NOON, 2),
        ("ts = $1", NOON.replace(hour=14, tzinfo=timezone(timedelta(hours=2))), 1),
        ("ts + $1::INTERVAL > '2025-07-01 12:00:00'", timedelta(days=1), 1),
        ("n = ANY($1)", [2**53, 2**53 + 1], 1),
        ("day = ANY($1)", [NOON.date()], 1),
        ("price = ANY($1)", [Decimal("10.5")], 1),
        ("n = $1", None, 0),
        ("word = $1", "' OR TRUE --", 0),
    ],
)
def test_a_parameter_keeps_its_own_type(cursor, condition, value, count):
    assert rows(cursor, f"SELECT COUNT(*) FROM typed WHERE {condition}", value) == [(count,)]


def test_parameters_stand_wherever_literals_do(cursor):
    assert rows(cursor, "SELECT ? + 1, ?, '?' LIMIT ?", 41, NOON, 1) == [(42, NOON, "?")]
    for day in (date(2000, 1, 1), "text", date(2001, 1, 1)):
        assert rows(cursor, "SELECT $1", day) == [(day,)]


def test_statements_that_are_not_select(cursor):
    assert ("service", "TEXT") in rows(cursor, "DESCRIBE events")
    assert "events" in [row[0] for row in rows(cursor, "SHOW TABLES")]
    assert len(rows(cursor, "SHOW SERVERS")) == 2
    assert rows(cursor, "EXPLAIN SELECT * FROM events WHERE status = $1", 500)


@pytest.mark.parametrize(
    ("sql", "parameters", "message"),
    [
        ("SELECT * FROM missing", None, "NOT_FOUND.*missing"),
        ("SELECT status / 0 FROM events", None, "INVALID_ARGUMENT.*zero"),
        ("DELETE FROM events", None, "read-only"),
        ("KILL 999999", None, "no query with id"),
        ("SELECT ?, $1", [1], "not both"),
        ("SELECT $1, $2", [1], r"no value was given for \$2"),
        ("SELECT $1", pa.table({"n": [1, 2]}), "one row"),
        ("SELECT $1", [{"a": 1}], "cannot be a parameter"),
    ],
)
def test_errors_name_their_cause(broker, sql, parameters, message):
    with connect(broker) as cursor, pytest.raises(dbapi.Error, match=message):
        cursor.execute(sql, parameters)


def test_the_timeout_stops_a_query(broker):
    endless = "SELECT MAX(a.n + b.n - c.n) FROM many a, many b, many c"
    with connect(broker) as cursor:
        cursor.adbc_ingest("many", pa.table({"n": range(10_000)}))
        cursor.adbc_statement.set_options(**{ConnectionOptions.TIMEOUT_FETCH.value: "0.2"})
        with pytest.raises(dbapi.Error, match="TIMEOUT"):
            cursor.execute(endless)


def test_the_catalog_lists_tables_and_columns(cursor):
    connection = cursor.connection
    assert connection.adbc_get_info()["vendor_name"] == "Tamis"
    assert connection.adbc_get_table_types() == ["TABLE"]
    assert connection.adbc_get_table_schema("typed") == TYPED.schema
    [catalog] = connection.adbc_get_objects(table_name_filter="ty%").read_all().to_pylist()
    [table] = catalog["catalog_db_schemas"][0]["db_schema_tables"]
    assert [column["column_name"] for column in table["table_columns"]] == TYPED.column_names
    schema = cursor.adbc_execute_schema("SELECT price AS p FROM typed")
    assert schema == pa.schema({"p": pa.decimal128(12, 2)})


def test_ingest_modes(cursor):
    def total_after(mode, n):
        assert cursor.adbc_ingest("modes", pa.table({"n": [n]}), mode) == 1
        return rows(cursor, "SELECT SUM(n) FROM modes")[0][0]

    with pytest.raises(dbapi.Error, match="NOT_FOUND"):
        total_after("append", 5)
    assert total_after("create_append", 1) == 1
    with pytest.raises(dbapi.Error, match="ALREADY_EXISTS"):
        total_after("create", 5)
    assert total_after("append", 10) == 11
    assert total_after("create_append", 100) == 111
    assert total_after("replace", 7) == 7
    with pytest.raises(dbapi.NotSupportedError, match="temporary"):
        cursor.adbc_ingest("fleeting", TYPED, temporary=True)


def test_an_ingest_whose_source_fails_loads_nothing(broker, cursor):
    def batches():
        yield from TYPED.to_batches()
        raise OSError("the source broke")

    with connect(broker) as writer, pytest.raises(dbapi.Error, match="the source broke"):
        writer.adbc_ingest("broken", pa.RecordBatchReader.from_batches(TYPED.schema, batches()))
    assert "broken" not in [row[0] for row in rows(cursor, "SHOW TABLES")]


def test_a_token_is_a_header_or_a_password(guarded_broker):
    bearer = {DatabaseOptions.AUTHORIZATION_HEADER.value: "Bearer writer-0123456789abcdef"}
    with connect(guarded_broker, bearer) as writer:
        writer.adbc_ingest("mine", pa.table({"n": [1]}))

    login = {"username": "anyone", "password": "reader-0123456789abcdef"}
    with connect(guarded_broker, login) as reader:
        assert rows(reader, "SELECT n FROM mine") == [(1,)]
        listed = str(reader.connection.adbc_get_objects().read_all().to_pylist())
        assert "mine" in listed and "events" not in listed
        with pytest.raises(dbapi.Error, match="UNAUTHORIZED"):
            reader.execute("SELECT * FROM events")
        with pytest.raises(dbapi.Error, match="read-only"):
            reader.adbc_ingest("mine", pa.table({"n": [2]}), "append")

    for options in (None, {**login, "password": "wrong"}):
        with pytest.raises(dbapi.Error, match="token"), connect(guarded_broker, options) as cursor:
            cursor.execute("SELECT 1")
