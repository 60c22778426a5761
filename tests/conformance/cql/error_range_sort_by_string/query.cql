-- expected: derived from the specification
-- The RANGE form of SORT BY needs a time.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s[RANGE 3 SECONDS SORT BY k];
SUBMIT APPLICATION error_range_sort_by_string;
