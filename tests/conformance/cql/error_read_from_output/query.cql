-- expected: derived from the specification
-- An output cannot be read.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (id INT) SINK ConsoleOutput;
INSERT INTO result SELECT id FROM s;
SELECT id FROM result;
SUBMIT APPLICATION error_read_from_output;
