-- order: exact
-- expected: derived from the specification
-- INSERT converts number to number, anything to STRING, and LONG to TIMESTAMP, by position.
CREATE INPUT STREAM s (d DOUBLE, n LONG, b BOOLEAN)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (n INT, d STRING, at TIMESTAMP, flag STRING, wide DOUBLE) SINK ConsoleOutput;
INSERT INTO result SELECT d, d, n, b, n FROM s;
SUBMIT APPLICATION insert_converts_types;
