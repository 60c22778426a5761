-- order: exact
-- expected: derived from the specification
-- GET prints a setting, and SET can quote an earlier one.
-- message: data/north/in
SET "shop" = "north";
SET "folder" = "data/${conf:shop}/in";
GET "folder";
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s;
SUBMIT APPLICATION setting_get_and_conf;
