-- order: any
-- expected: derived from the specification
-- EMIT EVERY gives the newest row of each group that changed, at multiples of its period and at the end.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, count(*) FROM s GROUP BY k EMIT EVERY 10 SECONDS;
SUBMIT APPLICATION emit_every;
