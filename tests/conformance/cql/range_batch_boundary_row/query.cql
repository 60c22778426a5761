-- order: exact
-- expected: derived from the specification
-- A row on a boundary opens the new interval, and the last interval is the last step.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, window_end, count(*) FROM s[RANGE 10 SECONDS BATCH];
SUBMIT APPLICATION range_batch_boundary_row;
