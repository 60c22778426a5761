-- expected: derived from the specification
-- An unknown property gets the nearest known one.
CREATE INPUT STREAM s (id INT) SERDE SimpleSerDe PROPERTIES (seperator = "|")
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s;
SUBMIT APPLICATION error_unknown_property;
