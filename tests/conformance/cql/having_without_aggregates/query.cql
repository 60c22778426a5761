-- order: exact
-- expected: derived from the specification
-- HAVING applies to a query with no window and no aggregate.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, v * 2 AS twice FROM s HAVING twice > 5;
SUBMIT APPLICATION having_without_aggregates;
