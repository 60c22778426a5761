-- order: exact
-- expected: derived from the specification
-- The rows that leave a sort window carry the state after the step.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, v, sum(v) FROM s[ROWS 2 SLIDE SORT BY v] HAVING v < 5;
SUBMIT APPLICATION rows_sort_detail_aggregates;
