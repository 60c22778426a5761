-- expected: derived from the specification
-- A sort window takes no grouped summary.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, count(*) FROM s[ROWS 3 SLIDE SORT BY v] GROUP BY k;
SUBMIT APPLICATION error_sort_grouped_summary;
