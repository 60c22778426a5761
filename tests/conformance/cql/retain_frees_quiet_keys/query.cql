-- order: exact
-- expected: derived from the specification
-- RETAIN frees a key that has had no row for that long.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, count(*) FROM s GROUP BY k RETAIN 10 SECONDS;
SUBMIT APPLICATION retain_frees_quiet_keys;
