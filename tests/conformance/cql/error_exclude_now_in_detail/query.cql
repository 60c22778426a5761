-- expected: derived from the specification
-- EXCLUDE NOW is only for summaries.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, count(*) FROM s[ROWS 3 SLIDE EXCLUDE NOW];
SUBMIT APPLICATION error_exclude_now_in_detail;
