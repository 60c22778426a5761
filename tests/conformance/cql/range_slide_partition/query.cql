-- order: exact
-- expected: derived from the specification
-- Each partition of a sliding time window expires on the job's clock.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, count(*) FROM s[RANGE 5 SECONDS SLIDE PARTITION BY k] GROUP BY k;
SUBMIT APPLICATION range_slide_partition;
