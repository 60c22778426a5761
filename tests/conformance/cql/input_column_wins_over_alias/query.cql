-- order: exact
-- expected: derived from the specification
-- In WHERE an input column wins over an alias of the same name.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id * 10 AS v FROM s WHERE v > 5;
SUBMIT APPLICATION input_column_wins_over_alias;
