-- expected: derived from the specification
-- A window must have a positive size.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s[ROWS 0 SLIDE];
SUBMIT APPLICATION error_window_of_zero;
