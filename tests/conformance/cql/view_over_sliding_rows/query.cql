-- order: exact
-- expected: derived from the specification
-- A view over a sliding window follows the rows that leave.
-- query: SELECT k, total FROM recent WHERE n > 0 ORDER BY k
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE VIEW recent AS SELECT k, sum(v) AS total, count(*) AS n FROM s[ROWS 3 SLIDE] GROUP BY k;
SUBMIT APPLICATION view_over_sliding_rows;
