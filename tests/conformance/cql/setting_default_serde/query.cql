-- order: exact
-- expected: derived from the specification
-- The default SerDe can be set.
SET "streaming.serde.default" = "KeyValueSerDe";
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (n INT, word STRING) SINK ConsoleOutput;
INSERT INTO result SELECT id + v, k FROM s;
SUBMIT APPLICATION setting_default_serde;
