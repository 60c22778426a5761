-- expected: derived from the specification
-- An input of nothing but bad records fails the job and names the likely cause.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s;
SUBMIT APPLICATION error_all_records_bad;
