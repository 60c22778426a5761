-- order: exact
-- expected: derived from the specification
-- Text in GBK is read when declared.
CREATE INPUT STREAM s (name STRING, n INT)
  SERDE SimpleSerDe PROPERTIES (encoding = "GBK", separator = "|")
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT name, strlength(name), n FROM s;
SUBMIT APPLICATION gbk_input;
