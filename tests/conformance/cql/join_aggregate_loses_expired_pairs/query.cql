-- order: exact
-- expected: derived from the specification
-- Aggregates over a join cover the pairs whose rows are both still in their windows.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT count(*), sum(a.v * b.v) FROM a[ROWS 2 SLIDE] JOIN b[ROWS 2 SLIDE] ON a.k = b.k;
SUBMIT APPLICATION join_aggregate_loses_expired_pairs;
