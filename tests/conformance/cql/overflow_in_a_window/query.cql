-- order: exact
-- expected: derived from the specification
-- A row whose aggregate argument overflows is a dead letter, and the window goes on without its value.
-- ledger: bad 1
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, sum(v * 2) FROM s[RANGE 10 SECONDS BATCH];
SUBMIT APPLICATION overflow_in_a_window;
