-- expected: derived from the specification
-- previous takes a constant distance.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT previous(v, id) FROM s[ROWS 2 SLIDE];
SUBMIT APPLICATION error_previous_not_constant;
