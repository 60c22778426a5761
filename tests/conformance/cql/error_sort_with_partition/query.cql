-- expected: derived from the specification
-- SORT BY takes no PARTITION BY.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s[ROWS 3 SLIDE PARTITION BY k SORT BY v];
SUBMIT APPLICATION error_sort_with_partition;
