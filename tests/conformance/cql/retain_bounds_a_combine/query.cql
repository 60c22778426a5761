-- order: exact
-- expected: derived from the specification
-- RETAIN frees rows that have waited too long in a COMBINE.
CREATE INPUT STREAM s (tag STRING, ts LONG, k STRING, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT ts, k FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT ts, k FROM s WHERE tag = 'R';
SELECT a.ts, b.ts FROM a, b COMBINE (a.k, b.k) RETAIN 10 SECONDS;
SUBMIT APPLICATION retain_bounds_a_combine;
