-- order: exact
-- expected: derived from the specification
-- Each alias reads its own side, and a row matches itself.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT x.id, y.id FROM s[ROWS 3 SLIDE] x UNIDIRECTION JOIN s[ROWS 2 SLIDE] y ON x.k = y.k;
SUBMIT APPLICATION self_join;
