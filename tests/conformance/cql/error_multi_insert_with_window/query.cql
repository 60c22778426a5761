-- expected: derived from the specification
-- The source of a multi-insert takes no window.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (id INT) SINK ConsoleOutput;
FROM s[ROWS 2 SLIDE] INSERT INTO result SELECT id;
SUBMIT APPLICATION error_multi_insert_with_window;
