-- order: exact
-- expected: derived from the specification
-- The course's SELECT with no INSERT prints its rows.
CREATE INPUT STREAM transformEvent (id INT, type STRING)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT * FROM transformEvent[ROWS 10 SLIDE PARTITION BY TYPE];
SUBMIT APPLICATION course_bare_select_partition;
