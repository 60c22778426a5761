-- order: exact
-- expected: derived from the specification
-- Beside the literal NULL, = means IS NULL; in a simple CASE, NULL matches NULL.
CREATE INPUT STREAM s (a INT, b INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT a = NULL, a != NULL, a = b, CASE a WHEN b THEN 'same' ELSE 'other' END FROM s;
SUBMIT APPLICATION null_literal_comparisons;
