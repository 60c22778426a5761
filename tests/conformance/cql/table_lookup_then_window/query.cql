-- order: exact
-- expected: derived from the specification
-- A lookup by two keys keeps the event time of the stream's rows.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE TABLE prices (k STRING, v INT, price INT, PRIMARY KEY (k, v)) SOURCE FileInput PROPERTIES (path = "prices.txt");
INSERT INTO priced SELECT p.price FROM s JOIN prices p ON s.k = p.k AND s.v = p.v;
SELECT window_start, sum(price) FROM priced[RANGE 10 SECONDS BATCH];
SUBMIT APPLICATION table_lookup_then_window;
