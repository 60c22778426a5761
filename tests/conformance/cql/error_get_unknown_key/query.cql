-- expected: derived from the specification
-- GET of an unknown key is an error.
GET "nothing";
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s;
SUBMIT APPLICATION error_get_unknown_key;
