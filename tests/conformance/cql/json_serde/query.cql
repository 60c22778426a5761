-- order: exact
-- expected: derived from the specification
-- JSON keys match in any case, missing ones are NULL, extra ones are skipped, and decimals keep their digits.
-- ledger: bad 1
CREATE INPUT STREAM s (id INT, `buyer.city` STRING, price DECIMAL)
  SERDE JsonSerDe SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (id INT, city STRING, price DECIMAL) SERDE CSVSerDe SINK ConsoleOutput;
INSERT INTO result SELECT * FROM s;
SUBMIT APPLICATION json_serde;
