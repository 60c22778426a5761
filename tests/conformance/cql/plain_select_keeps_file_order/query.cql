-- order: exact
-- expected: derived from the specification
-- A plain select passes rows in file order and drops none as late; a row with no event time is bad.
-- ledger: late 0, bad 1
CREATE INPUT STREAM s (ts LONG, k STRING, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k FROM s;
SUBMIT APPLICATION plain_select_keeps_file_order;
