-- order: exact
-- expected: derived from the specification
-- A NULL key matches nothing, not even another NULL.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id, b.id FROM a[ROWS 5 SLIDE] FULL JOIN b[ROWS 5 SLIDE] ON a.k = b.k;
SUBMIT APPLICATION join_null_key_matches_nothing;
