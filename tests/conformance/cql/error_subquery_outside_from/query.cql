-- expected: derived from the specification
-- A subquery stands only in FROM.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s WHERE v IN (SELECT id FROM s);
SUBMIT APPLICATION error_subquery_outside_from;
