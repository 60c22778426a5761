-- order: exact
-- expected: derived from the specification
-- At the end of input the interval that holds the highest time is the last step, even if its rows were filtered out.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, count(*) FROM s(v > 0)[RANGE 10 SECONDS BATCH];
SUBMIT APPLICATION range_batch_last_step_after_filter;
