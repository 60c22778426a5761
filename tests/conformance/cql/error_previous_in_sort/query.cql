-- expected: derived from the specification
-- previous is not for sort windows.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT previous(1, id) FROM s[ROWS 2 SLIDE SORT BY v];
SUBMIT APPLICATION error_previous_in_sort;
