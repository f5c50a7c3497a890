-- Queries on the hits table for which every group has to be built.

-- 0. As many groups as rows.
SELECT WatchID, AVG(ResolutionWidth) AS width FROM hits GROUP BY WatchID ORDER BY width DESC, WatchID LIMIT 10;

-- 1. Few groups, each with much state.
SELECT RegionID % 200 AS country, MEDIAN(ResolutionWidth), COUNT(DISTINCT UserID), LENGTH(STRING_AGG(MobilePhoneModel, ',')) FROM hits GROUP BY country ORDER BY country;

-- 2. Five million groups with a key of ten characters.
SELECT CAST(1000000000 + WatchID % 5000000 AS VARCHAR) AS code, COUNT(*) AS hits FROM hits GROUP BY code ORDER BY hits, code LIMIT 10;
