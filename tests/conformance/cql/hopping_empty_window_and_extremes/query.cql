-- order: exact
-- expected: derived from the specification
-- A window with no rows gives no output; min, max and DISTINCT lose the rows that have left.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_end, min(v), max(v), count(DISTINCT k) FROM s[RANGE 3 SECONDS SLIDE EVERY 1 SECOND];
SUBMIT APPLICATION hopping_empty_window_and_extremes;
