-- order: exact
-- expected: derived from the specification
-- A value that does not fit its type or its column makes that row a dead letter.
-- ledger: read 4, bad 2, written 2
CREATE INPUT STREAM s (id INT, a INT, n LONG)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (id INT, twice INT, narrow INT) SINK ConsoleOutput;
INSERT INTO result SELECT id, a * 2, n FROM s;
SUBMIT APPLICATION overflow_is_a_dead_letter;
