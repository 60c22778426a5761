-- order: exact
-- expected: derived from the specification
-- A long property name given by SET is the default of every stream; PROPERTIES wins, and any other key is accepted.
SET "serde.simpleserde.separator" = "|";
SET "streaming.storm.nimbus.host" = "master";
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (id INT, k STRING) SERDE SimpleSerDe PROPERTIES (SEPARATOR = ";") SINK ConsoleOutput;
INSERT INTO result SELECT id, k FROM s;
SUBMIT APPLICATION setting_is_default_for_streams;
