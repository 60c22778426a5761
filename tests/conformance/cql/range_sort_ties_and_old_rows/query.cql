-- order: exact
-- expected: derived from the specification
-- Ties leave in arrival order, and a row that is already too old passes straight through.
CREATE INPUT STREAM s (id INT, at LONG, ts LONG, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s[RANGE 1 SECOND SORT BY at];
SUBMIT APPLICATION range_sort_ties_and_old_rows;
