-- order: exact
-- expected: derived from the specification
-- Times compare with each other.
CREATE INPUT STREAM s (id INT, a TIMESTAMP, b TIMESTAMP)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s WHERE a < b;
SUBMIT APPLICATION times_compare;
