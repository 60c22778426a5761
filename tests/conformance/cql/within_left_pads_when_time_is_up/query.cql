-- order: exact
-- expected: derived from the specification
-- An outer row is padded only once its time is up with no match.
CREATE INPUT STREAM o (ts LONG, id INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "orders.txt");
CREATE INPUT STREAM p (ts LONG, id INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "payments.txt");
SELECT o.id, p.ts FROM o LEFT JOIN p WITHIN 10 SECONDS ON o.id = p.id;
SUBMIT APPLICATION within_left_pads_when_time_is_up;
