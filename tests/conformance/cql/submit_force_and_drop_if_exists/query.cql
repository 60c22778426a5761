-- order: exact
-- expected: derived from the specification
-- SUBMIT takes FORCE, and dropping a function that may not exist is harmless.
DROP FUNCTION IF EXISTS nothing;
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s;
SUBMIT APPLICATION FORCE Forced;
