-- order: exact
-- expected: derived from the specification
-- Rows leave a sliding time side on the clock, and nothing is padded then.
CREATE INPUT STREAM s (tag STRING, ts LONG, k STRING, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT ts, k FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT ts, k FROM s WHERE tag = 'R';
SELECT a.ts, b.ts FROM a[RANGE 5 SECONDS SLIDE] LEFT JOIN b[RANGE 5 SECONDS SLIDE] ON a.k = b.k;
SUBMIT APPLICATION join_sliding_time_sides;
