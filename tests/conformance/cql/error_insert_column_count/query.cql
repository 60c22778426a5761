-- expected: derived from the specification
-- INSERT needs as many values as the stream has columns.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (a INT, b INT) SINK ConsoleOutput;
INSERT INTO result SELECT id FROM s;
SUBMIT APPLICATION error_insert_column_count;
