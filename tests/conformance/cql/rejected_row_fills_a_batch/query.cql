-- order: exact
-- expected: derived from the specification
-- A row that WHERE rejects still fills its batch.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, count(*) FROM s[ROWS 3 BATCH] WHERE v > 0;
SUBMIT APPLICATION rejected_row_fills_a_batch;
