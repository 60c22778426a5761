-- order: exact
-- expected: derived from the specification
-- A detail query over a hopping window gives the rows of each window, with its totals.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_end, v, sum(v) FROM s[RANGE 10 SECONDS SLIDE EVERY 5 SECONDS];
SUBMIT APPLICATION hopping_detail_rows;
