-- order: exact
-- expected: derived from the specification
-- The sum of INT is a LONG, and that of a fixed decimal keeps its scale with more digits.
CREATE INPUT STREAM s (i INT, d DECIMAL(4, 2))
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT sum(i), sum(d) FROM s;
SUBMIT APPLICATION sum_widens;
