-- order: exact
-- expected: derived from the specification
-- Each value is a date or a timestamp by itself, and is taken apart in the configured zone.
SET "timezone" = "Asia/Shanghai";
CREATE INPUT STREAM s (t STRING)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT year(t), dayofmonth(t), hour(t), weekofyear(t), dateadd(t, 1) FROM s;
SUBMIT APPLICATION date_parts_in_zone_per_value;
