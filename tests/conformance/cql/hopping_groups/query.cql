-- order: any
-- expected: derived from the specification
-- Every group in a hopping window is reported, emptied ones are not, and the end of input closes all windows.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, window_end, k, sum(v) FROM s[RANGE 10 SECONDS SLIDE EVERY 5 SECONDS] GROUP BY k;
SUBMIT APPLICATION hopping_groups;
