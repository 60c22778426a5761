-- Distinct visitors and page views for each calendar day of a time zone.
--
--   downpour run query.cql
--   downpour run query.cql --set input=logs/ --set timezone=Europe/Oslo

SET "timezone" = "${timezone:-Asia/Shanghai}";

CREATE INPUT STREAM visits (ts TIMESTAMP, visitor STRING, page STRING, WATERMARK FOR ts AS ts - INTERVAL '1' MINUTE)
  SERDE JsonSerDe
  SOURCE FileInput PROPERTIES (path = "${input:-input.txt}");

SELECT CAST(window_start AS DATE), count(DISTINCT visitor), count(*)
FROM visits[RANGE 1 DAY BATCH]
HAVING count(*) > 0;

SUBMIT APPLICATION daily_visitors;
