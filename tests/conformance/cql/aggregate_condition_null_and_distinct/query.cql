-- order: exact
-- expected: derived from the specification
-- A NULL condition is false, and the condition is tested before DISTINCT.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT count(DISTINCT k, v > 0), sum(id, v > 0) FROM s;
SUBMIT APPLICATION aggregate_condition_null_and_distinct;
