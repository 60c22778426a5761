-- order: exact
-- expected: derived from the specification
-- datediff counts calendar days.
CREATE INPUT STREAM s (a STRING, b STRING)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT datediff(a, b) FROM s;
SUBMIT APPLICATION datediff_drops_the_time;
