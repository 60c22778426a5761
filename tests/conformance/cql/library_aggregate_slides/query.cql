-- order: exact
-- expected: derived from the specification
-- A DataFusion aggregate loses the rows that leave.
CREATE INPUT STREAM s (d DOUBLE)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT median(d) FROM s[ROWS 3 SLIDE];
SUBMIT APPLICATION library_aggregate_slides;
