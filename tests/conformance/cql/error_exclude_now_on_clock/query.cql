-- expected: derived from the specification
-- A window on the clock takes no EXCLUDE NOW.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT count(*) FROM s[RANGE 3 SECONDS SLIDE EXCLUDE NOW];
SUBMIT APPLICATION error_exclude_now_on_clock;
