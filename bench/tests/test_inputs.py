from datetime import date, datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from bench import tables, workload
from bench.engines.questdb_sql import translate


def test_strings_and_comments_hold_no_separator_or_placeholder(tmp_path):
    file = tmp_path / "queries.sql"
    file.write_text("-- :user; x\nSELECT ';:user', a::INT\nFROM t WHERE b IN (:traces);;\nSELECT 2")
    first, second = workload.read(file)
    filled = first.inline({"traces": ["x", "it's"]})
    assert filled == "SELECT ';:user', a::INT\nFROM t WHERE b IN ('x', 'it''s')"
    assert (second.number, second.sql, second.slots) == (1, "SELECT 2", [])


def test_clickbench_file_gets_real_types(tmp_path):
    columns = {
        "EventDate": pa.array([15901], pa.uint16()),
        "EventTime": [1373893800],
        "URL": ["é".encode()],
        "UserID": [-1],
    }
    pq.write_table(pa.table(columns), tmp_path / "hits.parquet")
    dataset = tables.clickbench_hits(tmp_path, tmp_path / "hits.parquet")
    expected = (date(2013, 7, 15), datetime.fromisoformat("2013-07-15 13:10"), "é", -1)
    assert duckdb.read_parquet(str(dataset.parquet)).fetchall() == [expected]


def test_having_rewritten_for_questdb_keeps_its_meaning():
    sql = (
        "SELECT k, sum(n) FROM (SELECT range % 7 AS k, range AS n FROM range(31))"
        " GROUP BY k HAVING count(*) > 4 ORDER BY max(n) DESC LIMIT 2"
    )
    assert "HAVING" not in translate(sql)
    assert duckdb.sql(translate(sql)).fetchall() == [(2, 80), (1, 75)]
