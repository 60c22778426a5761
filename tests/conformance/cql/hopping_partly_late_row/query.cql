-- order: exact
-- expected: derived from the specification
-- A row counts in those of its windows that are still open, and is late only when all have closed.
-- ledger: late 1
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_end, sum(v) FROM s[RANGE 10 SECONDS SLIDE EVERY 5 SECONDS];
SUBMIT APPLICATION hopping_partly_late_row;
