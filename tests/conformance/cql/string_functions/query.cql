-- order: exact
-- expected: derived from the specification
-- Lengths count UTF-16 code units, trim strips controls, and case mapping is Unicode's.
CREATE INPUT STREAM s (t STRING)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT strlength(t), upper(t), lower(t), trim(concat('\t ', t, '\n')), concat(t, '1', '2', '3', '4', '5', '6') FROM s;
SUBMIT APPLICATION string_functions;
