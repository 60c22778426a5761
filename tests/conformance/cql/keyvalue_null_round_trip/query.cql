-- order: exact
-- expected: derived from the specification
-- KeyValueSerDe reads and writes NULL as a name with no value.
CREATE INPUT STREAM s (id INT, k STRING) SERDE KeyValueSerDe SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (id INT, k STRING, missing BOOLEAN) SERDE KeyValueSerDe SINK ConsoleOutput;
INSERT INTO result SELECT id, k, k IS NULL FROM s;
SUBMIT APPLICATION keyvalue_null_round_trip;
