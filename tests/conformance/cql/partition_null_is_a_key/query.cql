-- order: exact
-- expected: derived from the specification
-- NULL is a partition of its own.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s[ROWS 2 BATCH PARTITION BY k];
SUBMIT APPLICATION partition_null_is_a_key;
