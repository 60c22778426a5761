-- order: any
-- expected: derived from the specification
-- A folder's files are all read; packed ones are unpacked, and names that start with a dot or an underscore are skipped.
CREATE INPUT STREAM s (id INT)
  SOURCE FileInput PROPERTIES (path = "parts");
SELECT id FROM s;
SUBMIT APPLICATION folder_of_files;
