-- order: exact
-- expected: derived from the specification
-- A row behind its watermark arrives at that watermark, and is late once its own time has left the window.
-- ledger: late 1
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT sum(v) FROM s[RANGE 10 SECONDS SLIDE];
SUBMIT APPLICATION range_slide_row_behind_watermark;
