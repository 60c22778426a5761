-- order: exact
-- expected: derived from the specification
-- The hour that a zone repeats is two batches.
SET "timezone" = "America/New_York";
CREATE INPUT STREAM s (ts TIMESTAMP, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, count(*) FROM s[RANGE 1 HOUR BATCH];
SUBMIT APPLICATION hour_batches_when_clocks_go_back;
