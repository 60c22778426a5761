-- expected: derived from the specification
-- SUBMIT is the last statement of a script.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s;
SUBMIT APPLICATION early;
SELECT k FROM s;
SUBMIT APPLICATION error_statement_after_submit;
