-- order: exact
-- expected: derived from the specification
-- CSV keeps backslashes, doubled quotes and quoted line breaks.
CREATE INPUT STREAM s (id INT, t STRING) SERDE CSVSerDe SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (id INT, t STRING, n INT) SERDE CSVSerDe SINK ConsoleOutput;
INSERT INTO result SELECT id, t, strlength(t) FROM s;
SUBMIT APPLICATION csv_round_trip;
