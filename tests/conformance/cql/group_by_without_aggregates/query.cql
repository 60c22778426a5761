-- order: any
-- expected: derived from the specification
-- A grouped summary with no aggregate still reports the groups that rows entered or left.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k FROM s[ROWS 2 BATCH] GROUP BY k;
SUBMIT APPLICATION group_by_without_aggregates;
