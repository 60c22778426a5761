-- expected: derived from the specification
-- WITHIN takes no windows.
CREATE INPUT STREAM s (tag STRING, ts LONG, k STRING, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT ts, k FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT ts, k FROM s WHERE tag = 'R';
SELECT a.ts FROM a[ROWS 2 SLIDE] JOIN b WITHIN 1 SECOND ON a.k = b.k;
SUBMIT APPLICATION error_within_with_window;
