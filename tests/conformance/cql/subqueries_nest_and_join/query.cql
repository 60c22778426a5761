-- order: exact
-- expected: derived from the specification
-- Subqueries nest, take a filter, and may be join sides.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT l.id, r.n
FROM (SELECT * FROM (SELECT id, k FROM s WHERE tag = 'L'))(id > 2) l UNIDIRECTION
JOIN (SELECT k, count(*) AS n FROM s(tag = 'R') GROUP BY k)[ROWS 1 SLIDE PARTITION BY k] r ON l.k = r.k;
SUBMIT APPLICATION subqueries_nest_and_join;
