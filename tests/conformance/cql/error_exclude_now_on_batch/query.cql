-- expected: derived from the specification
-- A batch takes no EXCLUDE NOW.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT count(*) FROM s[ROWS 3 BATCH EXCLUDE NOW];
SUBMIT APPLICATION error_exclude_now_on_batch;
