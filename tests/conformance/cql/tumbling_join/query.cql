-- order: any
-- expected: derived from the specification
-- Two batches that step together are both replaced first, and each pair is formed once.
CREATE INPUT STREAM o (ts LONG, id INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "orders.txt");
CREATE INPUT STREAM p (ts LONG, id INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "payments.txt");
SELECT window_start, o.ts, p.ts FROM o[RANGE 10 SECONDS BATCH] FULL JOIN p[RANGE 10 SECONDS BATCH] ON o.id = p.id;
SUBMIT APPLICATION tumbling_join;
