-- order: exact
-- expected: derived from the specification
-- The rows of a step carry the window's last millisecond as their time.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT tolong(window_start), count(*), sum(n) FROM (SELECT count(*) AS n FROM s[RANGE 10 SECONDS BATCH])[RANGE 30 SECONDS BATCH];
SUBMIT APPLICATION window_on_window_time;
