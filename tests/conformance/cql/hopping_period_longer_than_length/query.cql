-- order: exact
-- expected: derived from the specification
-- With a period longer than the length, some rows are in no window.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, window_end, sum(v) FROM s[RANGE 2 SECONDS SLIDE EVERY 5 SECONDS];
SUBMIT APPLICATION hopping_period_longer_than_length;
