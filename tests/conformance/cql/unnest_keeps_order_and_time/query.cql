-- order: exact
-- expected: derived from the specification
-- The pieces of a row come in order and have its time.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO words SELECT unnest(split(k, ' ')) AS word FROM s;
SELECT window_start, word, previous(1, word) FROM words[RANGE 10 SECONDS BATCH];
SUBMIT APPLICATION unnest_keeps_order_and_time;
