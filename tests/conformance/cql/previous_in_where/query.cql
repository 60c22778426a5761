-- order: exact
-- expected: derived from the specification
-- previous may be used in WHERE, and sees the rows that WHERE rejects.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, previous(1, id) FROM s[ROWS 2 SLIDE] WHERE v > previous(1, v);
SUBMIT APPLICATION previous_in_where;
