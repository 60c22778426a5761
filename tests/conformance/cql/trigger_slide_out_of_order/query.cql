-- order: exact
-- expected: derived from the specification
-- Expiry stops at the first row that may stay, so an old row counts at once and leaves behind those ahead of it.
CREATE INPUT STREAM s (id INT, at LONG)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, count(*) FROM s[RANGE 5 SECONDS SLIDE TRIGGER BY at];
SUBMIT APPLICATION trigger_slide_out_of_order;
