-- order: any
-- expected: derived from the specification
-- An input without a watermark can be joined with one that has it.
CREATE INPUT STREAM s (ts LONG, k STRING, v INT, WATERMARK FOR ts AS ts)
  SOURCE FileInput PROPERTIES (path = "input.txt");
CREATE INPUT STREAM names (k STRING, name STRING)
  SOURCE FileInput PROPERTIES (path = "names.txt");
SELECT s.ts, names.name FROM s[RANGE UNBOUNDED] JOIN names[RANGE UNBOUNDED] ON s.k = names.k;
SUBMIT APPLICATION input_without_watermark_joins;
