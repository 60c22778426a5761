-- order: exact
-- expected: derived from the specification
-- EXCLUDE NOW with PARTITION BY shows the earlier rows of the key.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, sum(v) FROM s[ROWS 2 SLIDE PARTITION BY k EXCLUDE NOW] GROUP BY k;
SUBMIT APPLICATION exclude_now_partitioned;
