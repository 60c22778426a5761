-- order: exact
-- expected: derived from the specification
-- A released batch stays visible until the next release; an empty interval replaces it with nothing.
CREATE INPUT STREAM s (tag STRING, ts LONG, k STRING, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT ts, k FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT ts, k FROM s WHERE tag = 'R';
SELECT a.ts, b.ts FROM a UNIDIRECTION LEFT JOIN b[RANGE 10 SECONDS BATCH] ON a.k = b.k;
SUBMIT APPLICATION join_empty_interval_clears_batch;
