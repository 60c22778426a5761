-- order: exact
-- expected: derived from the specification
-- A Unicode escape is its code point; in LIKE, signs are literal and a backslash escapes; RLIKE is a regular expression.
CREATE INPUT STREAM s (t STRING)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT t = '\u5f20', t LIKE 'a.%c', t LIKE '100\%', t RLIKE '^a.c$' FROM s;
SUBMIT APPLICATION escapes_and_like_literals;
