-- expected: derived from the specification
-- A join has two inputs.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id FROM a JOIN b ON a.k = b.k JOIN s ON a.k = s.k;
SUBMIT APPLICATION error_join_of_three;
