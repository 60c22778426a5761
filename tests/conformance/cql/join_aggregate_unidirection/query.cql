-- order: exact
-- expected: derived from the specification
-- With UNIDIRECTION, aggregates cover the pairs of this step.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT count(*), sum(a.v * b.v) FROM a[ROWS 2 SLIDE] UNIDIRECTION JOIN b[ROWS 2 SLIDE] ON a.k = b.k;
SUBMIT APPLICATION join_aggregate_unidirection;
