-- order: exact
-- expected: derived from the specification
-- RETAIN frees the window of a quiet partition.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, sum(v) FROM s[ROWS 3 SLIDE PARTITION BY k] GROUP BY k RETAIN 10 SECONDS;
SUBMIT APPLICATION retain_frees_partitions;
