-- order: exact
-- expected: derived from the specification
-- RANGE slides unless told otherwise, and its length may have several terms.
CREATE INPUT STREAM s (id INT, at LONG)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, count(*) FROM s[RANGE 1 MINUTE 1 SECOND 500 MILLISECONDS TRIGGER BY at];
SUBMIT APPLICATION range_defaults_to_slide_in_several_units;
