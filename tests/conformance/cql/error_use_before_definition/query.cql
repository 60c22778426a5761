-- expected: derived from the specification
-- A name must be defined before its use.
SELECT id FROM s;
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SUBMIT APPLICATION error_use_before_definition;
