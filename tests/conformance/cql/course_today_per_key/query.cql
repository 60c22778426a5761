-- order: exact
-- expected: derived from the specification
-- The course's window of one calendar day for each key: only a row of the same key empties it.
CREATE INPUT STREAM s (id INT, k STRING, ts TIMESTAMP)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, count(*) FROM s[RANGE TODAY ts PARTITION BY k];
SUBMIT APPLICATION course_today_per_key;
