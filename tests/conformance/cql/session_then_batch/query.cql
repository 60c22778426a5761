-- order: exact
-- expected: derived from the specification
-- A session's rows carry its last millisecond as their time.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO visits SELECT k, count(*) AS n FROM s[SESSION GAP 5 SECONDS PARTITION BY k] GROUP BY k;
SELECT window_start, count(*), sum(n) FROM visits[RANGE 10 SECONDS BATCH] HAVING count(*) > 0;
SUBMIT APPLICATION session_then_batch;
