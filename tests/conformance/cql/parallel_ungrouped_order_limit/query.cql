-- order: exact
-- expected: derived from the specification
-- With PARALLEL, ungrouped aggregates, ORDER BY and LIMIT still see every row.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, v, sum(v) FROM s[ROWS 3 BATCH] ORDER BY v DESC LIMIT 1 PARALLEL 4;
SUBMIT APPLICATION parallel_ungrouped_order_limit;
