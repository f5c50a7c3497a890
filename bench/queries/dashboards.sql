-- Dashboard queries on the hits table, with keys, orders and limits unlike ClickBench's.

-- 0. The top thousand referring pages.
SELECT Referer, COUNT(*) AS hits FROM hits WHERE Referer <> '' GROUP BY Referer ORDER BY hits DESC LIMIT 1000;

-- 1. The users who reload most, with a second sort key.
SELECT UserID, SUM(IsRefresh) AS reloads, COUNT(*) AS hits FROM hits GROUP BY UserID ORDER BY reloads DESC, UserID LIMIT 100;

-- 2. Titles by reach.
SELECT Title, COUNT(DISTINCT UserID) AS visitors FROM hits WHERE Title <> '' GROUP BY Title ORDER BY visitors DESC LIMIT 50;

-- 3. Busy addresses with the tallest windows.
SELECT ClientIP, AVG(WindowClientHeight) AS height, COUNT(*) AS hits FROM hits GROUP BY ClientIP HAVING COUNT(*) >= 50 ORDER BY height DESC LIMIT 20;

-- 4. The quietest pairs of site and region.
SELECT CounterID, RegionID, COUNT(*) AS hits FROM hits GROUP BY CounterID, RegionID ORDER BY hits, CounterID, RegionID LIMIT 100;

-- 5. The busiest days of single users, second page.
SELECT UserID, EventDate, COUNT(*) AS hits, MIN(EventTime) AS first_hit, MAX(EventTime) AS last_hit FROM hits GROUP BY UserID, EventDate ORDER BY hits DESC LIMIT 50 OFFSET 50;

-- 6. Addresses that many users share.
SELECT ClientIP, COUNT(DISTINCT UserID) AS users FROM hits GROUP BY ClientIP HAVING COUNT(DISTINCT UserID) > 1 ORDER BY users DESC, ClientIP LIMIT 200;

-- 7. Pages by a score whose terms have both signs.
SELECT URLHash, SUM(3 * IsLink + 10 * IsDownload - 2 * IsRefresh) AS score FROM hits GROUP BY URLHash ORDER BY score DESC LIMIT 25;

-- 8. The most travelled steps from one page to another in a week.
SELECT RefererHash, URLHash, COUNT(*) AS hits, AVG(ResolutionWidth) AS width FROM hits WHERE EventDate BETWEEN '2013-07-08' AND '2013-07-14' AND Referer <> '' GROUP BY RefererHash, URLHash ORDER BY hits DESC LIMIT 500;

-- 9. Each site's hours, by load.
SELECT CounterID, DATE_TRUNC('hour', EventTime) AS hour_start, COUNT(*) AS hits, COUNT(DISTINCT ClientIP) AS addresses FROM hits WHERE DontCountHits = 0 GROUP BY CounterID, DATE_TRUNC('hour', EventTime) ORDER BY hits DESC, hour_start LIMIT 30;

-- 10. Repeated searches that were last seen longest ago.
SELECT SearchPhrase, MAX(EventTime) AS last_seen, COUNT(*) AS searches FROM hits WHERE SearchPhrase <> '' GROUP BY SearchPhrase HAVING COUNT(*) >= 5 ORDER BY last_seen LIMIT 40;

-- 11. Pages by clicks on links, in each region.
SELECT RegionID, URL, SUM(IsLink) AS clicks, AVG(WindowClientWidth) AS width FROM hits WHERE TraficSourceID >= 0 GROUP BY RegionID, URL ORDER BY clicks DESC, width DESC LIMIT 10;
