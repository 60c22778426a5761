-- expected: derived from the specification
-- SORT BY takes no TRIGGER BY.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s[RANGE 3 SECONDS SORT BY v TRIGGER BY v];
SUBMIT APPLICATION error_sort_with_trigger;
