-- order: exact
-- expected: derived from the specification
-- A sliding sum of decimals is that of the rows now in the window, with their scale.
CREATE INPUT STREAM s (d DECIMAL)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT sum(d), min(d) FROM s[ROWS 2 SLIDE];
SUBMIT APPLICATION sliding_decimal_sum_scale;
