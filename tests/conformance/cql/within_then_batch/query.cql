-- order: exact
-- expected: derived from the specification
-- A pair has the time of its later row, and a padded row the moment that its time is up.
CREATE INPUT STREAM o (ts LONG, id INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "orders.txt");
CREATE INPUT STREAM p (ts LONG, id INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "payments.txt");
INSERT INTO paid SELECT p.id FROM o LEFT JOIN p WITHIN 10 SECONDS ON o.id = p.id;
SELECT window_start, count(id), count(*) FROM paid[RANGE 10 SECONDS BATCH] HAVING count(*) > 0;
SUBMIT APPLICATION within_then_batch;
