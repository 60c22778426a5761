-- order: exact
-- expected: derived from the specification
-- The course's sort window on the wall clock: rows of the past pass through, and those held leave sorted at the end.
CREATE INPUT STREAM transformEvent (id INT, dte TIMESTAMP)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT * FROM transformEvent[RANGE 1000 MILLISECONDS SORT BY dte];
SUBMIT APPLICATION course_bare_select_sort;
