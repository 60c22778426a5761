-- order: exact
-- expected: derived from the specification
-- A row of an earlier day counts until the rows ahead of it have left.
CREATE INPUT STREAM s (id INT, d DATE)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, count(*) FROM s[RANGE TODAY d];
SUBMIT APPLICATION today_out_of_order;
