-- order: exact
-- expected: derived from the specification
-- In a batch, previous counts from each row and stops at the start of the batch.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, previous(1, id), previous(2, id) FROM s[ROWS 3 BATCH];
SUBMIT APPLICATION previous_in_batch;
