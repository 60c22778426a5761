-- order: exact
-- expected: derived from the specification
-- unnest makes one row for each element, and split cuts at literal text.
CREATE INPUT STREAM s (line STRING) SERDE LineSerDe SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT strlength(line), unnest(split(line, '.|')) FROM s;
SUBMIT APPLICATION unnest_split;
