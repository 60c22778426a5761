-- order: exact
-- expected: derived from the specification
-- RandomGen makes values of the declared types, within their range.
CREATE INPUT STREAM s (i INT, n LONG, f FLOAT, d DECIMAL, t TIMESTAMP, w STRING)
  SOURCE RandomGen PROPERTIES (totalNumber = "200");
SELECT count(t), min(i) >= 0 AND max(n) < 10000 AND max(f) < 10000 AND max(d) < 10000, count(w, w LIKE 'generated%')
FROM s[ROWS 100 BATCH];
SUBMIT APPLICATION random_gen_declared_types;
