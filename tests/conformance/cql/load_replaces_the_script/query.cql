-- order: exact
-- expected: derived from the specification
-- LOAD replaces everything entered so far by a saved script.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT 'forgotten' FROM s;
LOAD APPLICATION "saved.cql";
SUBMIT APPLICATION load_replaces_the_script;
