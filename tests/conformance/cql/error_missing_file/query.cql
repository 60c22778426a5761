-- expected: derived from the specification
-- A missing file is named before anything starts.
CREATE INPUT STREAM s (id INT)
  SOURCE FileInput PROPERTIES (path = "nowhere.txt");
SELECT id FROM s;
SUBMIT APPLICATION error_missing_file;
