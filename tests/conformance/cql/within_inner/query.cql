-- order: any
-- expected: derived from the specification
-- WITHIN pairs rows whose times differ by at most its length, in either direction.
CREATE INPUT STREAM o (ts LONG, id INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "orders.txt");
CREATE INPUT STREAM p (ts LONG, id INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "payments.txt");
SELECT o.id, p.ts FROM o JOIN p WITHIN 10 SECONDS ON o.id = p.id;
SUBMIT APPLICATION within_inner;
