-- expected: derived from the specification
-- A query that is put together from a row would let its text be read as SQL.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE DATASOURCE d SOURCE RDBDataSource PROPERTIES (url = "jdbc:postgresql://localhost/shop");
SELECT s.id, t.name FROM s[ROWS 2 BATCH], DATASOURCE d [SCHEMA (name STRING), QUERY (concat("select name from t where k = ", s.k))] t;
SUBMIT APPLICATION error_datasource;
