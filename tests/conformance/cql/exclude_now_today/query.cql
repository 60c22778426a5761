-- order: exact
-- expected: derived from the specification
-- EXCLUDE NOW on a day's window shows the earlier rows of that day.
CREATE INPUT STREAM s (v INT, d DATE)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT count(*), sum(v) FROM s[RANGE TODAY d EXCLUDE NOW];
SUBMIT APPLICATION exclude_now_today;
