-- order: exact
-- expected: derived from the specification
-- In WHERE and GROUP BY an alias means its expression.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id + 1 AS next, v % 2 AS odd, count(*) FROM s WHERE next > 2 GROUP BY odd;
SUBMIT APPLICATION alias_in_where_and_group_by;
