-- expected: derived from the specification
-- WHERE takes no aggregate.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s WHERE sum(v) > 1;
SUBMIT APPLICATION error_aggregate_in_where;
