-- order: exact
-- expected: derived from the specification
-- Without GROUP BY, aggregates cover the released batches of all partitions together.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT count(*), sum(v) FROM s[ROWS 2 BATCH PARTITION BY k];
SUBMIT APPLICATION rows_batch_partition_ungrouped;
