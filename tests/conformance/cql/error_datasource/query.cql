-- expected: derived from the specification
-- DATASOURCE lookups are not in this release.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE DATASOURCE d SOURCE RDBDataSource PROPERTIES (url = "jdbc:postgresql://localhost/shop");
SELECT s.id, t.name FROM s[ROWS 2 BATCH], DATASOURCE d [SCHEMA (name STRING), QUERY ("select name from t where id = ?", s.id)] t;
SUBMIT APPLICATION error_datasource;
