-- order: exact
-- expected: derived from the specification
-- On the wall clock, a sliding window reports each arrival and does not drain at the end of input.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT count(*), max(v) FROM s[RANGE 1 HOUR SLIDE];
SUBMIT APPLICATION wall_clock_slide_does_not_drain;
