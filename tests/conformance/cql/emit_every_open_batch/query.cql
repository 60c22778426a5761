-- order: exact
-- expected: derived from the specification
-- Over a batch, EMIT EVERY reports the open one; a closing batch reports what changed, and emptied groups are not reported.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, k, count(*) FROM s[RANGE 15 SECONDS BATCH] GROUP BY k EMIT EVERY 10 SECONDS;
SUBMIT APPLICATION emit_every_open_batch;
