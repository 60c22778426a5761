-- order: exact
-- expected: derived from the specification
-- min, max and DISTINCT forget a value only when its last copy has left.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT min(v), max(v), count(DISTINCT v), avg(DISTINCT v) FROM s[ROWS 3 SLIDE];
SUBMIT APPLICATION sliding_min_max_distinct;
