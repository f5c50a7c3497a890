#!/bin/sh
# One query over HTTP, answered as CSV.
curl --silent --show-error --fail-with-body --json @- "http://${TAMIS_BROKER:-127.0.0.1:7400}/v1/query" <<'JSON'
{
  "sql": "SELECT service, COUNT(*) AS errors FROM events WHERE status >= $1 GROUP BY service ORDER BY errors DESC, service LIMIT 3",
  "params": [500],
  "format": "csv"
}
JSON
