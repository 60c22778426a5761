-- order: exact
-- expected: derived from the specification
-- A row with no day is skipped and counted.
-- ledger: bad 1
CREATE INPUT STREAM s (id INT, d DATE)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, count(*) FROM s[RANGE TODAY d];
SUBMIT APPLICATION today_null_time_is_bad;
