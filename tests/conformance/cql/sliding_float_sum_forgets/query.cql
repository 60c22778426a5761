-- order: exact
-- expected: derived from the specification
-- A sliding sum of floats is the sum of the rows now in the window, whatever has left.
CREATE INPUT STREAM s (d DOUBLE, f FLOAT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT sum(d), avg(d), sum(f) FROM s[ROWS 2 SLIDE];
SUBMIT APPLICATION sliding_float_sum_forgets;
