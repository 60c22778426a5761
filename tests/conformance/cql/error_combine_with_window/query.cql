-- expected: derived from the specification
-- COMBINE takes no windows.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id, b.id FROM a[ROWS 2 SLIDE], b COMBINE (a.k, b.k);
SUBMIT APPLICATION error_combine_with_window;
