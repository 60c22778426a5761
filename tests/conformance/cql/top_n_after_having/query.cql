-- order: exact
-- expected: derived from the specification
-- HAVING removes groups before they are numbered.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, row_number() OVER (ORDER BY sum(v) DESC) AS place
FROM s[RANGE 10 SECONDS SLIDE EVERY 10 SECONDS] GROUP BY k HAVING count(*) > 1 QUALIFY place <= 1;
SUBMIT APPLICATION top_n_after_having;
