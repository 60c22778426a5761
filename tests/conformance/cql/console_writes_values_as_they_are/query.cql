-- order: exact
-- expected: derived from the specification
-- SimpleSerDe has no quoting, so the console shows a value that holds the separator as it is.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, concat(k, ',', k) FROM s;
SUBMIT APPLICATION console_writes_values_as_they_are;
