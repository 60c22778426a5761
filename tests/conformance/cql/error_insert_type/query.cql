-- expected: derived from the specification
-- INSERT does not turn a STRING into a number.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (n INT) SINK ConsoleOutput;
INSERT INTO result SELECT k FROM s;
SUBMIT APPLICATION error_insert_type;
