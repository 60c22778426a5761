-- order: any
-- expected: derived from the specification
-- On the wall clock the end of input brings the newest rows. The outer query shows only the final counts.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT * FROM (SELECT k, count(*) AS n, max(id) AS newest FROM s GROUP BY k EMIT EVERY 1 DAY) WHERE newest > 3;
SUBMIT APPLICATION emit_every_wall_clock_end;
