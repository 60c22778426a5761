-- order: exact
-- expected: derived from the specification
-- A sum that does not fit is a dead letter, and is right again once it fits.
-- ledger: bad 1
CREATE INPUT STREAM s (n LONG)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT sum(n) FROM s[ROWS 2 SLIDE];
SUBMIT APPLICATION long_sum_overflow_recovers;
