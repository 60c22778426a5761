-- order: exact
-- expected: derived from the specification
-- A repeated name gets a number.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO t SELECT id, v AS id, v + 1 AS id FROM s;
SELECT id_2, id_1, id FROM t;
SUBMIT APPLICATION repeated_column_names;
