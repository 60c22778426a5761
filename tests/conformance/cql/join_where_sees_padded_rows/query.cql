-- order: exact
-- expected: derived from the specification
-- WHERE filters the joined rows, padded ones included.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id FROM a LEFT JOIN b[RANGE UNBOUNDED] ON a.k = b.k WHERE b.id IS NULL;
SUBMIT APPLICATION join_where_sees_padded_rows;
