-- order: exact
-- expected: derived from the specification
-- A view over a batch window is also keyed by the window's start.
-- query: SELECT window_start, k, n FROM counts ORDER BY window_start, k
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE VIEW counts AS SELECT window_start, k, count(*) AS n FROM s[RANGE 10 SECONDS BATCH] GROUP BY k;
SUBMIT APPLICATION view_over_batches;
