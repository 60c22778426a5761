-- order: exact
-- expected: derived from the specification
-- The course's case study: the top visitors of the last while, every few seconds.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_end, k, count(*) AS n FROM s[RANGE 20 SECONDS SLIDE EVERY 10 SECONDS] GROUP BY k ORDER BY n DESC, k LIMIT 2;
SUBMIT APPLICATION course_top_visitors;
