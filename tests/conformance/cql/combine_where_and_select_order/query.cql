-- order: exact
-- expected: derived from the specification
-- COMBINE honours WHERE and the order of the select list, and a NULL key matches nothing.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT b.id, b.v, a.id FROM a, b COMBINE (a.k, b.k) WHERE b.v > 0;
SUBMIT APPLICATION combine_where_and_select_order;
