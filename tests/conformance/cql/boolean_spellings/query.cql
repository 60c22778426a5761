-- order: exact
-- expected: derived from the specification
-- BOOLEAN has several spellings; other text is bad in a field and NULL in a cast.
-- ledger: bad 1
CREATE INPUT STREAM s (b BOOLEAN, t STRING, d DOUBLE)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT b, toboolean(t), toboolean(d) FROM s;
SUBMIT APPLICATION boolean_spellings;
