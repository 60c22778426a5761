-- order: any
-- expected: derived from the specification
-- Rows within the delay pair as if they had come in order.
CREATE INPUT STREAM o (ts LONG, id INT, WATERMARK FOR ts AS ts - INTERVAL '20' SECOND)
  SOURCE FileInput PROPERTIES (path = "orders.txt");
CREATE INPUT STREAM p (ts LONG, id INT, WATERMARK FOR ts AS ts - INTERVAL '20' SECOND)
  SOURCE FileInput PROPERTIES (path = "payments.txt");
SELECT o.ts, p.ts FROM o RIGHT JOIN p WITHIN 2 SECONDS ON o.id = p.id;
SUBMIT APPLICATION within_right_with_disorder;
