-- expected: derived from the specification
-- ROWS needs SLIDE or BATCH.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s[ROWS 3];
SUBMIT APPLICATION error_rows_without_mode;
