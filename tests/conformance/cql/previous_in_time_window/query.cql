-- order: exact
-- expected: derived from the specification
-- previous reaches only the rows that are still in a time window.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT v, previous(1, v) FROM s[RANGE 5 SECONDS SLIDE];
SUBMIT APPLICATION previous_in_time_window;
