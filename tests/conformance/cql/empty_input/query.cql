-- order: exact
-- expected: derived from the specification
-- An empty input gives no rows.
-- ledger: read 0, written 0
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT count(*) FROM s[RANGE 10 SECONDS BATCH];
SUBMIT APPLICATION empty_input;
