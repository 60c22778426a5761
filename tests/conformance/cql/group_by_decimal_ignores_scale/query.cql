-- order: exact
-- expected: derived from the specification
-- Decimals that are equal form one group.
CREATE INPUT STREAM s (id INT, d DECIMAL)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, count(*) FROM s GROUP BY d;
SUBMIT APPLICATION group_by_decimal_ignores_scale;
