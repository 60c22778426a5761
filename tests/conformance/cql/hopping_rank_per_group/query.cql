-- order: any
-- expected: derived from the specification
-- Top N for each key over a hopping window, with ties.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_end, k, v, rank() OVER (PARTITION BY k ORDER BY count(*) DESC) AS place
FROM s[RANGE 10 SECONDS SLIDE EVERY 5 SECONDS] GROUP BY k, v QUALIFY place = 1;
SUBMIT APPLICATION hopping_rank_per_group;
