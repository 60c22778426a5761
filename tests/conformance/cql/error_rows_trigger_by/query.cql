-- expected: derived from the specification
-- A ROWS window takes no TRIGGER BY.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s[ROWS 3 SLIDE TRIGGER BY v];
SUBMIT APPLICATION error_rows_trigger_by;
