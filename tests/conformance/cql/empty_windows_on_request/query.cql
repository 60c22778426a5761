-- order: exact
-- expected: derived from the specification
-- On request, every interval without rows is reported, up to the last one of the input.
SET emptyWindows = "true";
CREATE INPUT STREAM s (v INT, ts LONG, WATERMARK FOR ts AS ts) SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT window_start, count(*), sum(v) FROM s[RANGE 1 SECOND BATCH];
SUBMIT APPLICATION empty_windows_on_request;
