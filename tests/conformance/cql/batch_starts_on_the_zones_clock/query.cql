-- order: exact
-- expected: derived from the specification
-- Batches start on multiples of their length on the configured zone's clock.
SET "timezone" = "Asia/Kolkata";
CREATE INPUT STREAM s (ts TIMESTAMP, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, count(*) FROM s[RANGE 1 HOUR BATCH];
SUBMIT APPLICATION batch_starts_on_the_zones_clock;
