-- order: exact
-- expected: derived from the specification
-- With RETAIN, a key that has been quiet counts as new.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT ts, k, row_number() OVER (PARTITION BY k ORDER BY ts) AS n FROM s QUALIFY n <= 2 RETAIN 10 SECONDS;
SUBMIT APPLICATION drop_duplicates_with_retain;
