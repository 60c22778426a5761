-- order: any
-- expected: derived from the specification
-- When both sides are sorted, each probes with its leaving rows.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id, b.id FROM a[ROWS 1 SLIDE SORT BY v] JOIN b[ROWS 1 SLIDE SORT BY v] ON a.k = b.k;
SUBMIT APPLICATION join_both_sides_sorted;
