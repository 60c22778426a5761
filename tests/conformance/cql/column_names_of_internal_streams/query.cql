-- order: exact
-- expected: derived from the specification
-- A column is named by its alias, by the column it copies, or x_col_0, x_col_1 and so on.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO t SELECT id, v + 1, k AS word, v + 2 FROM s;
SELECT x_col_1, x_col_0, word, id FROM t;
SUBMIT APPLICATION column_names_of_internal_streams;
