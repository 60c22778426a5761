-- order: exact
-- expected: derived from the specification
-- A view keeps the newest row of each group, with the newest value of a column outside GROUP BY.
-- query: SELECT k, id, total FROM totals ORDER BY k
-- query: SELECT sum(total) FROM totals WHERE k <> 'b'
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE VIEW totals AS SELECT k, id, sum(v) AS total FROM s GROUP BY k;
SUBMIT APPLICATION view_keeps_newest_rows;
