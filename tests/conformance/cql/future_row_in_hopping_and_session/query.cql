-- order: any
-- expected: derived from the specification
-- A row from the future waits for its own hopping windows and its own session.
-- ledger: late 0
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (kind STRING, start LONG, n LONG) SINK ConsoleOutput;
INSERT INTO result SELECT 'hop', window_start, count(*) FROM s[RANGE 10 SECONDS SLIDE EVERY 5 SECONDS];
INSERT INTO result SELECT 'session', window_start, count(*) FROM s[SESSION GAP 5 SECONDS];
SUBMIT APPLICATION future_row_in_hopping_and_session;
