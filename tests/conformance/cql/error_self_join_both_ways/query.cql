-- expected: derived from the specification
-- A self-join needs UNIDIRECTION.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT x.id FROM s[ROWS 2 SLIDE] x JOIN s[ROWS 2 SLIDE] y ON x.k = y.k;
SUBMIT APPLICATION error_self_join_both_ways;
