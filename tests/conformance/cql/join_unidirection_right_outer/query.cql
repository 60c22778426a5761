-- order: exact
-- expected: derived from the specification
-- With UNIDIRECTION on the right, the left side is only kept up to date, even in a full join.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id, b.id FROM a[ROWS 2 SLIDE] FULL JOIN b UNIDIRECTION ON a.k = b.k;
SUBMIT APPLICATION join_unidirection_right_outer;
