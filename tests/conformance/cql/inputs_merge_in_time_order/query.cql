-- order: exact
-- expected: derived from the specification
-- Two inputs with event time merge by time, ties in the order of their definition.
CREATE INPUT STREAM o (ts LONG, id INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "orders.txt");
CREATE INPUT STREAM p (ts LONG, id INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "payments.txt");
INSERT INTO events SELECT 'order' AS kind, id FROM o;
INSERT INTO events SELECT 'payment', id FROM p;
SELECT kind, id, previous(1, id) FROM events[ROWS 2 SLIDE];
SUBMIT APPLICATION inputs_merge_in_time_order;
