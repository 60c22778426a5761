-- order: any
-- expected: derived from the specification
-- On the wall clock, the end of input closes every session.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, count(*) FROM s[SESSION GAP 1 HOUR PARTITION BY k] GROUP BY k;
SUBMIT APPLICATION session_on_the_wall_clock;
