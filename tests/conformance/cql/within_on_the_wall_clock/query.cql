-- order: any
-- expected: derived from the specification
-- Without event time, WITHIN goes by arrival, and the end of input pads what is left.
CREATE INPUT STREAM s (tag STRING, id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM a SELECT id, k, v FROM s WHERE tag = 'L';
INSERT INTO STREAM b SELECT id, k, v FROM s WHERE tag = 'R';
SELECT a.id, b.id FROM a LEFT JOIN b WITHIN 1 HOUR ON a.k = b.k;
SUBMIT APPLICATION within_on_the_wall_clock;
