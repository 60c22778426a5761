-- expected: derived from the specification
-- SELECT DISTINCT is refused, with a pointer to GROUP BY.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT DISTINCT k FROM s;
SUBMIT APPLICATION error_select_distinct;
