-- order: exact
-- expected: derived from the specification
-- An alias in WHERE means its expression. That fails only the rows for which it is reached: row 3, and only once.
-- ledger: read 4, bad 1, written 3
CREATE INPUT STREAM s (id INT, a INT, k STRING)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE OUTPUT STREAM o (id INT, twice INT, k STRING) SINK ConsoleOutput;
INSERT INTO o SELECT id, a * 2 AS twice, upper(k) FROM s WHERE twice + strlength(upper(k)) > 4 AND twice < 100;
INSERT INTO o SELECT id, a * 3 AS thrice, k FROM s WHERE id < 2 AND thrice > 0;
SUBMIT APPLICATION where_and_select_share_an_expression;
