-- order: exact
-- expected: derived from the specification
-- The bound on rows from the future can be raised.
-- ledger: late 1
CREATE INPUT STREAM s (ts LONG, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt", futureTolerance = "36500 days");
SELECT window_start, count(*) FROM s[RANGE 10 SECONDS BATCH] HAVING count(*) > 0;
SUBMIT APPLICATION future_tolerance_is_configurable;
