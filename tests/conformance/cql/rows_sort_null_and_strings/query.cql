-- order: exact
-- expected: derived from the specification
-- A sort window takes strings, puts NULL lowest and keeps ties in arrival order.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, k FROM s[ROWS 2 SLIDE SORT BY k];
SUBMIT APPLICATION rows_sort_null_and_strings;
