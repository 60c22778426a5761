-- order: exact
-- expected: derived from the specification
-- Times before 1970 fall into their own intervals.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, count(*) FROM s[RANGE 10 SECONDS BATCH];
SUBMIT APPLICATION batches_before_the_epoch;
