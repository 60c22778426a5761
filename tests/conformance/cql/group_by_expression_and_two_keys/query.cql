-- order: any
-- expected: derived from the specification
-- GROUP BY takes expressions and several keys, and a key need not be selected.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT upper(k), count(*) FROM s[ROWS 5 BATCH] GROUP BY upper(k), v > 0;
SUBMIT APPLICATION group_by_expression_and_two_keys;
