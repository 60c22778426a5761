-- order: exact
-- expected: derived from the specification
-- In a self-join a row enters both windows first, even if one side has a filter.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT x.id, y.id FROM s(v > 0)[ROWS 2 SLIDE] x UNIDIRECTION CROSS JOIN s[ROWS 2 SLIDE] y;
SUBMIT APPLICATION self_join_filtered_side;
