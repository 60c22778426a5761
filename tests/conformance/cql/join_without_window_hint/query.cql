-- order: exact
-- expected: derived from the specification
-- A join side with no window gets a hint that it holds one row.
-- message: holds one row
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id, b.id FROM a[ROWS 2 SLIDE] JOIN b ON a.k = b.k;
SUBMIT APPLICATION join_without_window_hint;
