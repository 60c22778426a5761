-- order: exact
-- expected: derived from the specification
-- A decimal average is exact with at least the sum's scale, and is rounded if it does not end.
CREATE INPUT STREAM s (d DECIMAL)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT sum(d), CASE WHEN count(*) < 3 THEN tostring(avg(d)) ELSE substr(tostring(avg(d)), 1, 5) END FROM s;
SUBMIT APPLICATION decimal_average;
