-- expected: derived from the specification
-- Numbering is refused where a step is always one row.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, row_number() OVER (ORDER BY v) FROM s[ROWS 3 SLIDE];
SUBMIT APPLICATION error_row_number_on_single_rows;
