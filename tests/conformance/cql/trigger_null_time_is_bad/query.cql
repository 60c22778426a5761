-- order: exact
-- expected: derived from the specification
-- A row with no time to trigger by is skipped and counted.
-- ledger: bad 1
CREATE INPUT STREAM s (id INT, at LONG)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, count(*) FROM s[RANGE 5 SECONDS SLIDE TRIGGER BY at];
SUBMIT APPLICATION trigger_null_time_is_bad;
