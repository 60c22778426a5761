-- order: exact
-- expected: derived from the specification
-- A day is a day of the zone's calendar, even one of 23 or 25 hours.
SET "timezone" = "America/New_York";
CREATE INPUT STREAM s (ts TIMESTAMP, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, (tolong(window_end) - tolong(window_start)) / 3600000, count(*)
FROM s[RANGE 1 DAY BATCH] HAVING count(*) > 0;
SUBMIT APPLICATION day_batches_follow_the_calendar;
