-- order: exact
-- expected: derived from the specification
-- Several queries read one stream, and several INSERTs into one stream merge in the order of the input.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE STREAM both (id INT COMMENT "the row", n LONG) COMMENT "merged";
INSERT INTO both SELECT id, v FROM s WHERE k = 'a';
INSERT INTO both SELECT id, v * 100 FROM s WHERE k = 'b';
SELECT id, sum(n) FROM both[ROWS 2 SLIDE];
SUBMIT APPLICATION inserts_merge_and_streams_fan_out;
