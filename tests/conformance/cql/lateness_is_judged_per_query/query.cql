-- order: any
-- expected: derived from the specification
-- A row that is late for one query still counts in another.
-- ledger: late 1
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (kind STRING, start LONG, n LONG) SINK ConsoleOutput;
INSERT INTO result SELECT 'second', window_start, count(*) FROM s[RANGE 1 SECOND BATCH] HAVING count(*) > 0;
INSERT INTO result SELECT 'minute', window_start, count(*) FROM s[RANGE 1 MINUTE BATCH];
SUBMIT APPLICATION lateness_is_judged_per_query;
