-- order: exact
-- expected: derived from the specification
-- A summary over two equal batches covers the pairs of one interval.
CREATE INPUT STREAM o (ts LONG, id INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "orders.txt");
CREATE INPUT STREAM p (ts LONG, id INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "payments.txt");
SELECT window_start, window_end, count(*) FROM o[RANGE 10 SECONDS BATCH] JOIN p[RANGE 10 SECONDS BATCH] ON o.id = p.id
HAVING count(*) > 0;
SUBMIT APPLICATION tumbling_join_summary;
