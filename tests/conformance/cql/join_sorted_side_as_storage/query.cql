-- order: exact
-- expected: derived from the specification
-- Opposite the UNIDIRECTION side, a sorted side only stores its largest rows.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id, b.id FROM a UNIDIRECTION JOIN b[ROWS 2 SLIDE SORT BY v] ON a.k = b.k;
SUBMIT APPLICATION join_sorted_side_as_storage;
