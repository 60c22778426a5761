-- order: exact
-- expected: derived from the specification
-- Each row is in every window that covers it, though the period does not divide the length.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start - 1700000000000L, window_end - 1700000000000L, sum(v) FROM s[RANGE 5 SECONDS SLIDE EVERY 3 SECONDS];
SUBMIT APPLICATION hopping_period_does_not_divide;
