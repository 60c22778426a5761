-- order: exact
-- expected: derived from the specification
-- On the wall clock, the end of input closes the open batch.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, k FROM s[RANGE 1 DAY BATCH] WHERE v > 3;
SUBMIT APPLICATION wall_clock_batch_closes_at_end;
