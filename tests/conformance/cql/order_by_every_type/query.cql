-- order: exact
-- expected: derived from the specification
-- ORDER BY sorts booleans, times, large LONGs and decimals exactly, with NULL lowest.
CREATE INPUT STREAM s (id INT, b BOOLEAN, t TIMESTAMP, n LONG, d DECIMAL)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, b, t, n, d FROM s[ROWS 6 BATCH] ORDER BY b, t DESC, n, d;
SUBMIT APPLICATION order_by_every_type;
