SELECT user_id, COUNT(*) AS c FROM events GROUP BY user_id ORDER BY c DESC LIMIT 10;
SELECT tenant_id, service, SUM(latency_ms) AS s FROM events GROUP BY tenant_id, service ORDER BY s DESC LIMIT 100;
SELECT trace_id, AVG(latency_ms) AS a FROM events GROUP BY trace_id ORDER BY a DESC LIMIT 10;
