SELECT service, COUNT(*) AS c, AVG(latency_ms) FROM events WHERE ts >= :minute AND ts < :minute + INTERVAL '10' MINUTE GROUP BY service ORDER BY c DESC LIMIT 10;
SELECT DATE_TRUNC('minute', ts) AS m, COUNT(*), COUNT(*) FILTER (WHERE status = 500) FROM events WHERE ts >= :minute AND ts < :minute + INTERVAL '1' HOUR GROUP BY m ORDER BY m;
SELECT country, COUNT(DISTINCT user_id) AS users, MEDIAN(latency_ms) FROM events WHERE ts >= :minute AND ts < :minute + INTERVAL '15' MINUTE GROUP BY country ORDER BY users DESC;
SELECT user_id, SUM(amount) AS s FROM events WHERE tenant_id = 7 AND status = 200 AND ts >= :minute AND ts < :minute + INTERVAL '6' HOUR GROUP BY user_id ORDER BY s DESC NULLS LAST LIMIT 10;
SELECT ts, trace_id, service FROM events WHERE status = 500 AND ts < :minute ORDER BY ts DESC LIMIT 20;
SELECT ts, service, status, latency_ms FROM events WHERE trace_id = :trace ORDER BY ts;
