-- order: exact
-- expected: derived from the specification
-- A detail query gives the rows of a session when it ends, with its totals.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT ts, window_start, sum(v) FROM s[SESSION GAP 5 SECONDS];
SUBMIT APPLICATION session_detail_without_partition;
