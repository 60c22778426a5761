-- expected: derived from the specification
-- A column of both sides needs a qualifier.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT id FROM a[ROWS 2 SLIDE] JOIN b[ROWS 2 SLIDE] ON a.k = b.k;
SUBMIT APPLICATION error_join_ambiguous_column;
