-- order: exact
-- expected: derived from the specification
-- The matches of one arrival are one step for ORDER BY and LIMIT.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id, b.v AS price FROM a UNIDIRECTIONAL JOIN b[ROWS 3 SLIDE] ON a.k = b.k ORDER BY price DESC LIMIT 2;
SUBMIT APPLICATION join_step_order_and_limit;
