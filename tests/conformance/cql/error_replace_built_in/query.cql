-- expected: derived from the specification
-- A built-in function cannot be dropped.
DROP FUNCTION substr;
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s;
SUBMIT APPLICATION error_replace_built_in;
