-- order: exact
-- expected: derived from the specification
-- The to-functions truncate, and give NULL for text that they cannot read.
CREATE INPUT STREAM s (t STRING, d DOUBLE)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT toint(t), tolong(t), tofloat(t), todouble(t), toint(d), tolong(d), todecimal(d), tostring(d), abs(d) FROM s;
SUBMIT APPLICATION conversion_functions;
