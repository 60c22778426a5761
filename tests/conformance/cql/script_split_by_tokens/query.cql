-- order: exact
-- expected: derived from the specification
-- A script is split by tokens: a line may start with a star, statements may share a line, and strings keep tabs.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
/* a comment; with a semicolon */ INSERT INTO t SELECT id, v
* 2 AS twice, 'a;	-- b' AS note FROM s; SELECT
*
FROM t;
SUBMIT APPLICATION script_split_by_tokens;
