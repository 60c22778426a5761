-- order: exact
-- expected: derived from the specification
-- A row counts until the watermark has closed its window, and is late after that.
-- ledger: read 6, late 1
CREATE INPUT STREAM s (ts LONG, v INT, WATERMARK FOR ts AS ts - INTERVAL '2' SECOND)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, sum(v) FROM s[RANGE 10 SECONDS BATCH];
SUBMIT APPLICATION watermark_delay_and_late_rows;
