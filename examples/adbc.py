"""Loads a pandas DataFrame and reads a result into another, over Arrow Flight SQL."""

import os

import pandas as pd
import pyarrow as pa
from adbc_driver_flightsql import dbapi

SQL = """
    SELECT team, COUNT(*) AS errors
    FROM events JOIN owners USING (service)
    WHERE status >= $1
    GROUP BY team ORDER BY errors DESC
"""

broker = os.environ.get("TAMIS_BROKER", "127.0.0.1:7400")
owners = pd.DataFrame(
    {"service": ["gateway", "cart", "auth"], "team": ["edge", "shop", "edge"]}
)

with (
    dbapi.connect(f"grpc://{broker}", autocommit=True) as tamis,
    tamis.cursor() as cursor,
):
    cursor.adbc_ingest("owners", pa.Table.from_pandas(owners), mode="replace")
    cursor.execute(SQL, [500])
    print(cursor.fetch_df())
