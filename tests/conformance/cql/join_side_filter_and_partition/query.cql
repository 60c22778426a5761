-- order: exact
-- expected: derived from the specification
-- A side's filter runs before its window, and a partitioned side keeps rows for each key.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT x.id, y.id FROM a AS x UNIDIRECTION JOIN b(v > 0)[ROWS 1 SLIDE PARTITION BY k] AS y ON x.k = y.k;
SUBMIT APPLICATION join_side_filter_and_partition;
