-- order: exact
-- expected: derived from the specification
-- EXCLUDE NOW on an unbounded window shows each group as it was before the row.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, count(*), sum(v) FROM s[RANGE UNBOUNDED EXCLUDE NOW] GROUP BY k;
SUBMIT APPLICATION exclude_now_unbounded_grouped;
