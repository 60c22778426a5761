-- order: exact
-- expected: derived from the specification
-- LIMIT counts the rows that are left after QUALIFY, however many came before them in the order.
CREATE INPUT STREAM s (v INT, ts LONG, WATERMARK FOR ts AS ts) SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT v, sum(v) AS total FROM s[RANGE 1 SECOND BATCH] GROUP BY v QUALIFY total < 5 ORDER BY total DESC LIMIT 2;
SUBMIT APPLICATION limit_after_qualify_without_rank;
