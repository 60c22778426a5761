-- order: exact
-- expected: derived from the specification
-- Any expression over aggregates and constants is a summary: one row for a batch.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT 'x', sum(v) + 1, sum(v) / count(v), abs(sum(v)) FROM s[ROWS 2 BATCH];
SUBMIT APPLICATION summary_with_constants;
