-- order: exact
-- expected: derived from the specification
-- avg of integers truncates toward zero, avg of FLOAT is a DOUBLE, and with no value only count is not NULL.
CREATE INPUT STREAM s (i INT, f FLOAT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT count(i), sum(i), avg(i), min(i), avg(f), max(f), sum(i * 2 + 1) FROM s;
SUBMIT APPLICATION aggregate_result_types;
