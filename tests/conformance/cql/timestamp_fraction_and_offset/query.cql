-- order: exact
-- expected: derived from the specification
-- A fraction is a fraction, an offset needs no blank, and other trailing text is bad.
-- ledger: bad 1
CREATE INPUT STREAM s (id INT, t TIMESTAMP)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, t FROM s;
SUBMIT APPLICATION timestamp_fraction_and_offset;
