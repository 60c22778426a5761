-- order: exact
-- expected: derived from the specification
-- With PARALLEL, a cross join misses no pair.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id, b.id FROM a[ROWS 2 SLIDE] CROSS JOIN b[ROWS 2 SLIDE] PARALLEL 3;
SUBMIT APPLICATION parallel_cross_join;
