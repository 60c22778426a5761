-- order: exact
-- expected: derived from the specification
-- An old row joins the open batch, a gap gives no empty batch, and the end of input closes the last.
CREATE INPUT STREAM s (id INT, at LONG)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT count(*), min(id), max(id) FROM s[RANGE 5 SECONDS BATCH TRIGGER BY at];
SUBMIT APPLICATION trigger_batch_late_row_and_gap;
