-- order: exact
-- expected: derived from the specification
-- HAVING applies to a detail query over a join.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id, a.v + b.v AS total FROM a JOIN b ON a.k = b.k HAVING total > 10;
SUBMIT APPLICATION having_over_join;
