-- order: exact
-- expected: derived from the specification
-- A TRIGGER BY side keeps its rows until its own next arrival.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id, b.id FROM a UNIDIRECTION JOIN b[RANGE 1 SECOND SLIDE TRIGGER BY v] ON a.k = b.k;
SUBMIT APPLICATION join_trigger_side_keeps_stale_rows;
