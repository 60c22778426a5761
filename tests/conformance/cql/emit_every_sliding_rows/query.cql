-- order: exact
-- expected: derived from the specification
-- EMIT EVERY thins out the summary of a sliding window.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT sum(v) FROM s[ROWS 2 SLIDE] EMIT EVERY 10 SECONDS;
SUBMIT APPLICATION emit_every_sliding_rows;
