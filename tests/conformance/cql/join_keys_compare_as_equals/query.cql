-- order: exact
-- expected: derived from the specification
-- INT matches LONG, and decimals match whatever their scale.
CREATE INPUT STREAM s (tag STRING, id INT, i INT, n LONG, d DECIMAL)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, i, d FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, n, d FROM s WHERE tag = 'R';
SELECT a.id, b.id FROM a[ROWS 5 SLIDE] JOIN b[ROWS 5 SLIDE] ON a.i = b.n AND b.d = a.d;
SUBMIT APPLICATION join_keys_compare_as_equals;
