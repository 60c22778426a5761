-- expected: derived from the specification
-- Every Java class and jar is listed at once.
ADD JAR "udf.jar";
CREATE FUNCTION mask AS "com.example.Mask";
CREATE OPERATOR tag AS "com.example.Tag" INPUT (id INT) OUTPUT (id INT);
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s;
SUBMIT APPLICATION error_java_edits_at_once;
