-- expected: derived from the specification
-- Arguments are not converted to fit a function.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT concat('a', 1) FROM s;
SUBMIT APPLICATION error_argument_type;
