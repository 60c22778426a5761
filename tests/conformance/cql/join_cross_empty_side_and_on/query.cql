-- order: exact
-- expected: derived from the specification
-- A cross join gives no row from an empty side, and applies its ON.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id, b.id FROM a[ROWS 2 SLIDE] CROSS JOIN b[ROWS 2 SLIDE] ON a.k = b.k;
SUBMIT APPLICATION join_cross_empty_side_and_on;
