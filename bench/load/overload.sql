-- Costly enough that one Python process can ask faster than Tamis can answer.
SELECT user_id, COUNT(DISTINCT trace_id) AS traces, AVG(latency_ms) AS latency FROM events WHERE ts >= :minute AND ts < :minute + INTERVAL '6' HOUR GROUP BY user_id ORDER BY latency DESC, user_id LIMIT 10;
