-- order: exact
-- expected: derived from the specification
-- rank gives equal rows one place and skips the next; QUALIFY comes before ORDER BY and LIMIT.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, rank() OVER (ORDER BY v DESC) AS place FROM s[ROWS 5 BATCH] QUALIFY place <= 3 ORDER BY id DESC;
SUBMIT APPLICATION rank_with_ties;
