-- order: exact
-- expected: derived from the specification
-- GROUP BY over a join keeps each group whole, even when it spans join keys.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT b.v, count(*) FROM a[RANGE UNBOUNDED] JOIN b[RANGE UNBOUNDED] ON a.k = b.k GROUP BY b.v PARALLEL 3;
SUBMIT APPLICATION join_group_by_other_column;
