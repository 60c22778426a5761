-- order: exact
-- expected: derived from the specification
-- A row that a filter discards still moves the clock, and rows with one deadline leave in one step.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT count(*) FROM s(v > 0)[RANGE 5 SECONDS SLIDE];
SUBMIT APPLICATION filtered_row_moves_the_clock;
