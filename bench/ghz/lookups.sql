SELECT service, COUNT(*) AS c, MAX(latency_ms) FROM events WHERE trace_id = :trace GROUP BY service ORDER BY c DESC LIMIT 10;
SELECT service, COUNT(*) AS c, SUM(amount) FROM events WHERE user_id = :user GROUP BY service ORDER BY c DESC LIMIT 10;
