-- order: any
-- expected: derived from the specification
-- A session runs from its first row to its last plus the gap.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, window_start, window_end, count(*) FROM s[SESSION GAP 5 SECONDS PARTITION BY k] GROUP BY k;
SUBMIT APPLICATION session_windows;
