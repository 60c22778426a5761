-- order: any
-- expected: derived from the specification
-- A row behind its watermark joins its session at that watermark, unless its own gap has passed.
-- ledger: late 1
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, window_start, window_end, count(*) FROM s[SESSION GAP 5 SECONDS PARTITION BY k] GROUP BY k;
SUBMIT APPLICATION session_row_behind_watermark;
