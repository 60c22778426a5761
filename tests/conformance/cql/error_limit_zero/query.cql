-- expected: derived from the specification
-- LIMIT must be positive.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s LIMIT 0;
SUBMIT APPLICATION error_limit_zero;
