-- expected: derived from the specification
-- A sorted side needs UNIDIRECTION or another sorted side.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id FROM a[ROWS 2 SLIDE SORT BY v] JOIN b[ROWS 2 SLIDE] ON a.k = b.k;
SUBMIT APPLICATION error_join_one_sorted_side;
