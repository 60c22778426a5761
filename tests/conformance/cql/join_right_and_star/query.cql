-- order: exact
-- expected: derived from the specification
-- A right join pads its right side at once, and * is the left columns and then the right ones.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT * FROM a[ROWS 2 SLIDE] RIGHT OUTER JOIN b[ROWS 2 SLIDE] ON a.k = b.k;
SUBMIT APPLICATION join_right_and_star;
