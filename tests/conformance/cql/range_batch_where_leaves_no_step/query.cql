-- order: exact
-- expected: derived from the specification
-- A step whose two lists are empty after WHERE gives no row.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, count(*) FROM s[RANGE 10 SECONDS BATCH] WHERE v > 0;
SUBMIT APPLICATION range_batch_where_leaves_no_step;
