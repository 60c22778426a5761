-- order: exact
-- expected: derived from the specification
-- A table holds the newest row of each key and is read before the streams start.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE TABLE names (k STRING, name STRING, PRIMARY KEY (k)) SOURCE FileInput PROPERTIES (path = "names.txt");
SELECT s.id, names.name FROM s LEFT JOIN names ON s.k = names.k;
SUBMIT APPLICATION table_lookup;
