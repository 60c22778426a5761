-- order: exact
-- expected: derived from the specification
-- With EMIT EVERY, HAVING filters the newest rows.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, count(*) FROM s GROUP BY k HAVING count(*) > 1 EMIT EVERY 10 SECONDS;
SUBMIT APPLICATION emit_every_after_having;
