-- expected: derived from the specification
-- A batch takes no SORT BY.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s[ROWS 3 BATCH SORT BY v];
SUBMIT APPLICATION error_sort_with_batch;
