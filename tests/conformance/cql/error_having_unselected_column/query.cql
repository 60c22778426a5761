-- expected: derived from the specification
-- HAVING cannot see a column that is neither selected nor grouped.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, count(*) FROM s GROUP BY k HAVING v > 1;
SUBMIT APPLICATION error_having_unselected_column;
