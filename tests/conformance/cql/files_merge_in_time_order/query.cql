-- order: exact
-- expected: derived from the specification
-- A query that depends on order sees the rows of all files by time, ties in the order of the files.
CREATE INPUT STREAM s (ts LONG, k STRING, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "parts");
SELECT k, count(*) FROM s;
SUBMIT APPLICATION files_merge_in_time_order;
