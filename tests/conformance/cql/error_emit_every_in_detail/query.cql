-- expected: derived from the specification
-- EMIT EVERY is only for summaries.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s EMIT EVERY 1 SECOND;
SUBMIT APPLICATION error_emit_every_in_detail;
