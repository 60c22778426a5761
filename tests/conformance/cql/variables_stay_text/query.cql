-- order: exact
-- expected: derived from the specification
-- A variable is replaced inside string literals and is never read as CQL; it may have a default.
-- set: word=x' OR 'a' = 'a
CREATE INPUT STREAM s (id INT, k STRING)
  SOURCE FileInput PROPERTIES (path = "${file:-input.txt}");
SELECT id, '${env:DOWNPOUR_NEVER_SET:-none}' FROM s WHERE k = '${word}';
SUBMIT APPLICATION variables_stay_text;
