-- order: exact
-- expected: derived from the specification
-- RETAIN drops a view's quiet keys.
-- query: SELECT k, n FROM counts ORDER BY k
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE VIEW counts AS SELECT k, count(*) AS n FROM s GROUP BY k RETAIN 10 SECONDS;
SUBMIT APPLICATION view_with_retain;
