-- order: exact
-- expected: derived from the specification
-- Without a window, row_number counts each partition's rows since the start, in time order.
CREATE INPUT STREAM s (ts LONG, k STRING, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT ts, k FROM s QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts) = 1;
SUBMIT APPLICATION drop_duplicates;
