-- order: exact
-- expected: derived from the specification
-- Script and data have a byte-order mark and CRLF; the header is in another order and case, and numbers have blanks.
CREATE INPUT STREAM s (id INT, `城市` STRING, ok BOOLEAN)
  SERDE CSVSerDe PROPERTIES (header = "true", skipLines = "1", separator = ";")
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, `城市`, ok FROM s;
SUBMIT APPLICATION text_as_people_save_it;
