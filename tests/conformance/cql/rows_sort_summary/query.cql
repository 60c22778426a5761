-- order: exact
-- expected: derived from the specification
-- A summary over a sort window gives a row when something leaves, with the state before the step.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT count(*), sum(v) FROM s[ROWS 2 SLIDE SORT BY v] HAVING count(*) = 2;
SUBMIT APPLICATION rows_sort_summary;
