-- order: any
-- expected: derived from the specification
-- A full WITHIN join pads both sides, and a NULL key matches nothing.
CREATE INPUT STREAM o (ts LONG, id INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "orders.txt");
CREATE INPUT STREAM p (ts LONG, id INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "payments.txt");
SELECT o.ts, p.ts FROM o FULL JOIN p WITHIN 10 SECONDS ON o.id = p.id;
SUBMIT APPLICATION within_full;
