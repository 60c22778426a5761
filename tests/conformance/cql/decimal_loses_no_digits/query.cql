-- order: exact
-- expected: derived from the specification
-- Decimals never pass through a float, and floats count by their printed digits.
CREATE INPUT STREAM s (t STRING, d DECIMAL, n LONG)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT todecimal(t), d % 7BD, 1.1D + 1BD, n IN (9007199254740992L), d BETWEEN 0.1BD AND 12345678901234567890.1BD FROM s;
SUBMIT APPLICATION decimal_loses_no_digits;
