-- order: exact
-- expected: derived from the specification
-- Other spellings of times are read with a declared pattern.
CREATE INPUT STREAM s (t TIMESTAMP, d DATE)
  SERDE CSVSerDe PROPERTIES (timestampFormat = "dd.MM.yyyy HH:mm", dateFormat = "MM/dd/yyyy")
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT t, d FROM s;
SUBMIT APPLICATION declared_time_formats;
