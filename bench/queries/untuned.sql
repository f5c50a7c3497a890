-- Queries on the hits table that show how the engine does on shapes that it was not tuned to.
-- Once one has guided a change, move it to dashboards.sql and write another.

-- 0. The thousand most viewed titles.
SELECT Title, COUNT(*) AS hits FROM hits WHERE Title <> '' GROUP BY Title ORDER BY hits DESC LIMIT 1000;

-- 1. Addresses by pixels drawn.
SELECT ClientIP, SUM(WindowClientWidth) AS pixels, COUNT(*) AS hits FROM hits GROUP BY ClientIP ORDER BY pixels DESC LIMIT 250;

-- 2. Searches by reach, in each engine.
SELECT SearchEngineID, SearchPhrase, COUNT(DISTINCT ClientIP) AS addresses FROM hits WHERE SearchEngineID > 0 GROUP BY SearchEngineID, SearchPhrase ORDER BY addresses DESC LIMIT 20;

-- 3. The pages with the narrowest screens.
SELECT URLHash, AVG(ResolutionWidth) AS width FROM hits GROUP BY URLHash ORDER BY width, URLHash LIMIT 100;

-- 4. The least active users of the first half of the month.
SELECT UserID, COUNT(*) AS hits FROM hits WHERE EventDate <= '2013-07-15' GROUP BY UserID ORDER BY hits, UserID LIMIT 10;

-- 5. The referrers seen most recently.
SELECT Referer, MAX(EventTime) AS last_seen, COUNT(*) AS hits FROM hits GROUP BY Referer ORDER BY last_seen DESC LIMIT 100;

-- 6. Pairs of site and page by downloads.
SELECT CounterID, URL, SUM(IsDownload) AS downloads FROM hits GROUP BY CounterID, URL ORDER BY downloads DESC LIMIT 10;

-- 7. Sites by visitors.
SELECT CounterID, COUNT(DISTINCT UserID) AS visitors FROM hits GROUP BY CounterID ORDER BY visitors DESC LIMIT 500;

-- 8. Busy addresses by region, with what they use.
SELECT RegionID, ClientIP, COUNT(*) AS hits, AVG(WindowClientHeight) AS height, COUNT(DISTINCT URLHash) AS pages FROM hits WHERE IsRefresh = 0 GROUP BY RegionID, ClientIP ORDER BY hits DESC LIMIT 100 OFFSET 200;

-- 9. The first users to search.
SELECT UserID, MIN(EventTime) AS first_search FROM hits WHERE SearchPhrase <> '' GROUP BY UserID ORDER BY first_search, UserID LIMIT 1000;

-- 10. Screens by their share of reloads.
SELECT ResolutionWidth, WindowClientHeight, AVG(IsRefresh) AS reloads, COUNT(*) AS hits FROM hits GROUP BY ResolutionWidth, WindowClientHeight ORDER BY reloads DESC, hits DESC LIMIT 50;

-- 11. The busiest hours of single pages.
SELECT URLHash, EXTRACT(hour FROM EventTime) AS hour_of_day, COUNT(*) AS hits FROM hits GROUP BY URLHash, hour_of_day ORDER BY hits DESC LIMIT 300;
