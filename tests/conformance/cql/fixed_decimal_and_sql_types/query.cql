-- order: exact
-- expected: derived from the specification
-- SQL's type names are accepted, and a value too large for its DECIMAL is bad.
-- ledger: bad 1
CREATE INPUT STREAM s (id BIGINT, name VARCHAR, note TEXT, price DECIMAL(5, 2))
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT id, name, note, price, price * 3 FROM s;
SUBMIT APPLICATION fixed_decimal_and_sql_types;
