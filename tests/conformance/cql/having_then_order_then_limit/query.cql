-- order: exact
-- expected: derived from the specification
-- Rows that HAVING removes do not count against LIMIT.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, sum(v) AS total, count(*) FROM s[ROWS 7 BATCH] GROUP BY k HAVING count(*) > 1 ORDER BY total DESC LIMIT 2;
SUBMIT APPLICATION having_then_order_then_limit;
