-- order: exact
-- expected: derived from the specification
-- NULL in substr and todecimal gives NULL.
CREATE INPUT STREAM s (id INT, t STRING, p INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, substr(t, p) IS NULL, substr(t, 1, p) IS NULL, todecimal(t) IS NULL, todecimal(tolong(t), p) FROM s;
SUBMIT APPLICATION null_arguments_give_null;
