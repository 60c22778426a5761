-- order: exact
-- expected: derived from the specification
-- A sorted UNIDIRECTION side probes with the rows that leave it.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id, b.id FROM a[ROWS 1 SLIDE SORT BY v] UNIDIRECTION JOIN b[RANGE UNBOUNDED] ON a.k = b.k;
SUBMIT APPLICATION join_sorted_side_probes_on_leaving;
