-- order: exact
-- expected: derived from the specification
-- Two quotes in a string are one quote.
CREATE INPUT STREAM s (id INT, k STRING, v INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT 'it''s', strlength('''') FROM s;
SUBMIT APPLICATION doubled_quote_in_string;
