-- order: exact
-- expected: derived from the specification
-- Bad records are counted; blank lines are skipped without complaint.
-- ledger: read 5, filtered 1, bad 2, written 2
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id FROM s WHERE v > 0;
SUBMIT APPLICATION bad_and_blank_lines;
