-- order: exact
-- expected: derived from the specification
-- Rows within the delay are put in time order; one behind its watermark is ordered at that watermark.
-- ledger: late 0
CREATE INPUT STREAM s (ts LONG, v INT, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT ts, sum(v) FROM s[ROWS 2 SLIDE];
SUBMIT APPLICATION disorder_is_sorted_by_time;
