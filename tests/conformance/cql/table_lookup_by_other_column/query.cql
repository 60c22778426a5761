-- order: exact
-- expected: derived from the specification
-- A lookup by a column that is not the key sees only each key's newest row.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE TABLE users (name STRING, city STRING, PRIMARY KEY (name)) SOURCE FileInput PROPERTIES (path = "users.txt");
SELECT s.id, users.name FROM s JOIN users ON s.k = users.city;
SUBMIT APPLICATION table_lookup_by_other_column;
