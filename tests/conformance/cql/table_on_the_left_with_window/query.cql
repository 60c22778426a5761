-- order: exact
-- expected: derived from the specification
-- A table may be the left side, and the stream's window holds the joined rows.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE TABLE prices (k STRING, price INT, PRIMARY KEY (k)) SOURCE FileInput PROPERTIES (path = "prices.txt");
SELECT sum(prices.price * s.v) FROM prices JOIN s[ROWS 2 SLIDE] ON s.k = prices.k;
SUBMIT APPLICATION table_on_the_left_with_window;
