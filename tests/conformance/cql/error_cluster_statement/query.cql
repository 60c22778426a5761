-- expected: derived from the specification
-- The statements that manage a cluster are for the shell and for submit.
REBALANCE APPLICATION other SET WORKER 2;
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s;
SUBMIT APPLICATION error_cluster_statement;
