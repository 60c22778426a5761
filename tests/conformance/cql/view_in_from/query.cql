-- order: exact
-- expected: derived from the specification
-- A view in FROM acts as its query.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE VIEW totals AS SELECT k, sum(v) AS total FROM s GROUP BY k;
CREATE OUTPUT STREAM result (k STRING, total LONG) SINK ConsoleOutput;
INSERT INTO result SELECT * FROM totals WHERE total > 1;
SUBMIT APPLICATION view_in_from;
