#!/bin/sh
# One query over gRPC. The broker serves reflection, so no .proto file is needed.
grpcurl -plaintext -d @ "${TAMIS_BROKER:-127.0.0.1:7400}" tamis.v1.QueryService/Query <<'JSON'
{
  "sql": "SELECT service, COUNT(*) AS errors FROM events WHERE status >= $1 GROUP BY service ORDER BY errors DESC, service LIMIT 3",
  "params": [{"int": 500}]
}
JSON
