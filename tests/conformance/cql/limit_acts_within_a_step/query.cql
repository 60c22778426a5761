-- order: exact
-- expected: derived from the specification
-- LIMIT does not end the stream, and rows are output even if their values did not change.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT max(v) FROM s[ROWS 2 SLIDE] LIMIT 1;
SUBMIT APPLICATION limit_acts_within_a_step;
