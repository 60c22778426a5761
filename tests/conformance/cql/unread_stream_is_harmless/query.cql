-- order: exact
-- expected: derived from the specification
-- An internal stream that nothing reads does no harm.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
INSERT INTO STREAM unread SELECT k, count(*) FROM s[ROWS 2 SLIDE] GROUP BY k;
SELECT id FROM s;
SUBMIT APPLICATION unread_stream_is_harmless;
