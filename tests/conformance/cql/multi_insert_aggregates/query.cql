-- order: any
-- expected: derived from the specification
-- Each branch of a multi-insert is an ordinary query, aggregates included.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM result (kind STRING, n LONG) SINK ConsoleOutput;
FROM (SELECT id, v FROM s WHERE id > 1)
  INSERT INTO result SELECT 'count', count(*)
  INSERT INTO result SELECT 'sum', sum(v) WHERE v > 2 PARALLEL 2;
SUBMIT APPLICATION multi_insert_aggregates;
