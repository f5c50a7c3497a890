SELECT ts, trace_id, user_id, service, latency_ms FROM events WHERE ts >= :minute AND ts < :minute + INTERVAL '1' HOUR;
