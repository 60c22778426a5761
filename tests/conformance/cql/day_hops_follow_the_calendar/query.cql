-- order: exact
-- expected: derived from the specification
-- Hopping windows of whole days follow the calendar too.
SET "timezone" = "America/New_York";
CREATE INPUT STREAM s (ts TIMESTAMP, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, window_end, count(*) FROM s[RANGE 2 DAYS SLIDE EVERY 1 DAY];
SUBMIT APPLICATION day_hops_follow_the_calendar;
