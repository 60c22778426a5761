-- expected: derived from the specification
-- TODAY takes no SORT BY.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s[RANGE TODAY v SORT BY v];
SUBMIT APPLICATION error_sort_with_today;
