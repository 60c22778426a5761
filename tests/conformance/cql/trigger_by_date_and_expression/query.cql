-- order: exact
-- expected: derived from the specification
-- TRIGGER BY takes a DATE, and PARTITION BY an expression.
CREATE INPUT STREAM s (id INT, d DATE)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, count(*) FROM s[RANGE 2 DAYS SLIDE PARTITION BY id % 2 TRIGGER BY d] GROUP BY id % 2;
SUBMIT APPLICATION trigger_by_date_and_expression;
