-- order: exact
-- expected: derived from the specification
-- Without a window previous is NULL.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, previous(1, id) FROM s;
SUBMIT APPLICATION previous_without_window;
