-- order: exact
-- expected: derived from the specification
-- A view over a lookup, with a NULL group, asked for a grouping of its own.
-- query: SELECT country, n FROM visits ORDER BY country
-- query: SELECT n, count(*) FROM visits GROUP BY n ORDER BY n DESC LIMIT 1
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE TABLE cities (k STRING, country STRING, PRIMARY KEY (k)) SOURCE FileInput PROPERTIES (path = "cities.txt");
CREATE VIEW visits AS SELECT country, count(*) AS n FROM s LEFT JOIN cities ON s.k = cities.k GROUP BY country;
SUBMIT APPLICATION view_over_a_lookup;
