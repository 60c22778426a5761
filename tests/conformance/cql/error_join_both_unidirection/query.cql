-- expected: derived from the specification
-- Only one side may be UNIDIRECTION.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id FROM a UNIDIRECTION JOIN b UNIDIRECTION ON a.k = b.k;
SUBMIT APPLICATION error_join_both_unidirection;
