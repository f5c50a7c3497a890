-- Queries on the hits table that cover the breadth of SQL: every aggregate, text and date
-- functions, wide and large results, and joins. Run them with --stream.

-- 0. The plain aggregates, over some of the rows.
SELECT COUNT(*), COUNT(Title), SUM(WindowClientWidth), AVG(ResolutionWidth), MIN(EventTime), MAX(URL) FROM hits WHERE IsRefresh = 0;

-- 1. Variances.
SELECT TraficSourceID, var_samp(ResolutionWidth), var_pop(ResolutionWidth), stddev_samp(WindowClientHeight), stddev_pop(WindowClientHeight) FROM hits GROUP BY TraficSourceID;

-- 2. Percentiles.
SELECT SearchEngineID, MEDIAN(ResolutionWidth), quantile_cont(WindowClientWidth, 0.95), quantile_disc(WindowClientHeight, 0.25) FROM hits GROUP BY SearchEngineID;

-- 3. Booleans and filtered aggregates.
SELECT RegionID, BOOL_AND(IsRefresh = 0), BOOL_OR(IsDownload = 1), COUNT(*) FILTER (WHERE IsLink = 1), SUM(ResolutionWidth) FILTER (WHERE SearchPhrase <> '') FROM hits GROUP BY RegionID;

-- 4. Distinct aggregates.
SELECT TraficSourceID, COUNT(DISTINCT RegionID), SUM(DISTINCT ResolutionWidth), AVG(DISTINCT WindowClientHeight) FROM hits GROUP BY TraficSourceID;

-- 5. Joined texts.
SELECT MobilePhone, STRING_AGG(DISTINCT MobilePhoneModel, ',' ORDER BY MobilePhoneModel) FROM hits WHERE MobilePhoneModel <> '' GROUP BY MobilePhone;

-- 6. Aggregates of two columns.
SELECT TraficSourceID, corr(ResolutionWidth, WindowClientWidth), covar_pop(ResolutionWidth, WindowClientHeight), regr_slope(WindowClientWidth, ResolutionWidth) FROM hits GROUP BY TraficSourceID;

-- 7. Aggregates of bits.
SELECT SearchEngineID, bit_and(RegionID), bit_or(RegionID), bit_xor(URLHash) FROM hits GROUP BY SearchEngineID;

-- 8. Subtotals.
SELECT TraficSourceID, SearchEngineID, COUNT(*), SUM(IsRefresh) FROM hits GROUP BY ROLLUP (TraficSourceID, SearchEngineID);

-- 9. A prefix and a suffix.
SELECT COUNT(*) FROM hits WHERE URL LIKE 'http://b%' AND Referer LIKE '%a';

-- 10. Two substrings in order, and one in any case.
SELECT COUNT(*) FILTER (WHERE URL LIKE '%ka%ro%'), COUNT(*) FILTER (WHERE Title ILIKE '%google%') FROM hits;

-- 11. A regular expression as a filter.
SELECT COUNT(*) FROM hits WHERE URL ~ '^.*/[a-f][a-z]+/.*[0-9]{3}.*$';

-- 12. A regular expression as a key.
SELECT regexp_replace(URL, '^https?://([^/]+)/.*$', '\1') AS site, COUNT(*) AS hits FROM hits GROUP BY site ORDER BY hits DESC LIMIT 25;

-- 13. Text functions.
SELECT upper(substr(SearchPhrase, 1, 2)) AS start, AVG(length(SearchPhrase)), MAX(strpos(URL, '?')) FROM hits WHERE SearchPhrase <> '' GROUP BY start;

-- 14. Hits by hour.
SELECT date_trunc('hour', EventTime) AS started, COUNT(*) FROM hits GROUP BY started ORDER BY started;

-- 15. The week's pattern.
SELECT EXTRACT(dow FROM EventTime) AS weekday, EXTRACT(hour FROM EventTime) AS hour_of_day, COUNT(*), AVG(ResolutionWidth) FROM hits GROUP BY weekday, hour_of_day;

-- 16. Arithmetic on times.
SELECT CAST(EventTime + INTERVAL '3' HOUR AS DATE) AS local_day, COUNT(DISTINCT CounterID) FROM hits WHERE EventTime >= TIMESTAMP '2013-07-20 00:00:00' - INTERVAL '7' DAY GROUP BY local_day;

-- 17. Classes by CASE.
SELECT CASE WHEN ResolutionWidth < 800 THEN 'small' WHEN ResolutionWidth < 1600 THEN 'medium' ELSE 'large' END AS screen, COUNT(*), SUM(WindowClientWidth / 10) FROM hits GROUP BY screen;

-- 18. Every column of the latest rows.
SELECT * FROM hits ORDER BY EventTime DESC, WatchID LIMIT 1000;

-- 19. Every column of a thousandth of the rows.
SELECT * FROM hits WHERE IsDownload = 1;

-- 20. Many narrow rows.
SELECT WatchID, UserID, EventTime FROM hits WHERE AdvEngineID <> 0;

-- 21. Many groups.
SELECT CounterID, EventDate, COUNT(*), SUM(IsRefresh) FROM hits GROUP BY CounterID, EventDate;

-- 22. Traffic sources by name: a join to a few constants.
SELECT name, COUNT(*), AVG(ResolutionWidth) FROM hits JOIN (VALUES (-1, 'internal'), (0, 'direct'), (1, 'link'), (2, 'search'), (3, 'search')) AS sources(id, name) ON TraficSourceID = id GROUP BY name;

-- 23. The days of the ten busiest sites: a join to a small derived table.
SELECT h.CounterID, EventDate, COUNT(*), MAX(total) FROM hits h JOIN (SELECT CounterID, COUNT(*) AS total FROM hits GROUP BY CounterID ORDER BY total DESC, CounterID LIMIT 10) AS busiest ON h.CounterID = busiest.CounterID GROUP BY h.CounterID, EventDate;

-- 24. What those who downloaded searched for: a semi-join.
SELECT SearchPhrase, COUNT(*) AS hits FROM hits WHERE SearchPhrase <> '' AND UserID IN (SELECT UserID FROM hits WHERE IsDownload = 1) GROUP BY SearchPhrase ORDER BY hits DESC LIMIT 20;

-- 25. Each day's three busiest regions: a window over groups.
SELECT EventDate, RegionID, hits FROM (SELECT EventDate, RegionID, COUNT(*) AS hits, rank() OVER (PARTITION BY EventDate ORDER BY COUNT(*) DESC) AS place FROM hits GROUP BY EventDate, RegionID) AS ranked WHERE place <= 3;
