-- order: any
-- expected: derived from the specification
-- A group of the previous interval that is missing from this one is reported once.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, k, count(*), sum(v) FROM s[RANGE 10 SECONDS BATCH] GROUP BY k;
SUBMIT APPLICATION range_batch_emptied_groups;
