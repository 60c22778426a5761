-- order: exact
-- expected: derived from the specification
-- ConsoleOutput prints every n-th row.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (id INT) SINK ConsoleOutput PROPERTIES (printFrequence = "3");
INSERT INTO result SELECT id FROM s;
SUBMIT APPLICATION console_print_frequence;
