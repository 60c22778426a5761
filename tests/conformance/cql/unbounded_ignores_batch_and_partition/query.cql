-- order: exact
-- expected: derived from the specification
-- UNBOUNDED ignores BATCH and PARTITION BY.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT count(*) FROM s[RANGE UNBOUNDED BATCH PARTITION BY k];
SUBMIT APPLICATION unbounded_ignores_batch_and_partition;
