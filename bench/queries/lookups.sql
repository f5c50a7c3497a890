-- Lookups on the events table whose time is mostly pruning. See events.sql for the placeholders.
SELECT COUNT(*) FROM events WHERE trace_id = :trace;
SELECT COUNT(*) FROM events WHERE trace_id IN (:many_traces);
