-- order: exact
-- expected: derived from the specification
-- A row is late only by its own file's watermark, and an empty file holds nothing back.
-- ledger: late 1
CREATE INPUT STREAM s (ts LONG, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "parts");
SELECT window_start, count(*) FROM s[RANGE 10 SECONDS BATCH] HAVING count(*) > 0;
SUBMIT APPLICATION each_file_has_its_watermark;
