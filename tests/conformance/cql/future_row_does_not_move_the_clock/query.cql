-- order: exact
-- expected: derived from the specification
-- A row far in the future is kept for its own window and reported; the rows after it are not late.
-- ledger: late 0
-- message: time zone
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, count(*) FROM s[RANGE 10 SECONDS BATCH] HAVING count(*) > 0;
SUBMIT APPLICATION future_row_does_not_move_the_clock;
