-- expected: derived from the specification
-- ON takes only equalities.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id FROM a[ROWS 2 SLIDE] JOIN b[ROWS 2 SLIDE] ON a.v < b.v;
SUBMIT APPLICATION error_join_on_inequality;
