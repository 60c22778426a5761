-- order: exact
-- expected: derived from the specification
-- An aggregate inside CASE follows its group.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, CASE WHEN sum(v) > 5 THEN 'high' ELSE 'low' END FROM s GROUP BY k;
SUBMIT APPLICATION aggregate_inside_case;
