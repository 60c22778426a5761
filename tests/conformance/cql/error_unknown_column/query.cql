-- expected: derived from the specification
-- A wrong name gets the nearest right one.
CREATE INPUT STREAM s (amount INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT amout FROM s;
SUBMIT APPLICATION error_unknown_column;
