-- order: exact
-- expected: derived from the specification
-- DataFusion's functions are there, and min, max and the date functions take more types.
CREATE INPUT STREAM s (k STRING, d DOUBLE, t TIMESTAMP)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT min(reverse(k)), max(t), year(min(t)), median(d), max(sqrt(d)), max(coalesce(k, 'zz')) FROM s[ROWS 3 BATCH];
SUBMIT APPLICATION library_functions;
