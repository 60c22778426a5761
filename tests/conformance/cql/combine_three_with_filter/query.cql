-- order: exact
-- expected: derived from the specification
-- COMBINE zips three streams; one may give no column, and a filter keeps rows from waiting.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
INSERT INTO STREAM c SELECT id, k FROM s WHERE tag = 'M';
SELECT a.*, c.id FROM a(v > 0), b, c COMBINE (a.k, b.k, c.k);
SUBMIT APPLICATION combine_three_with_filter;
