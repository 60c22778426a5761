-- order: any
-- expected: derived from the specification
-- row_number numbers the rows of a step within each partition, and QUALIFY keeps the first.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, k, v, count(*), row_number() OVER (PARTITION BY k ORDER BY count(*) DESC, v) AS place
FROM s[RANGE 10 SECONDS BATCH] GROUP BY k, v HAVING count(*) > 0 QUALIFY place <= 2;
SUBMIT APPLICATION top_n_per_group;
