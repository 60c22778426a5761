-- expected: derived from the specification
-- A variable needs a value or a default.
CREATE INPUT STREAM s (id INT)
  SOURCE FileInput PROPERTIES (path = "${input}");
SELECT id FROM s;
SUBMIT APPLICATION error_unset_variable;
