-- order: any
-- A running count of each word. Counts that have changed are printed once an hour, and when the input ends.
--
--   downpour run query.cql
--   downpour run query.cql --set input=- < book.txt

CREATE INPUT STREAM lines (line STRING)
  SERDE LineSerDe
  SOURCE FileInput PROPERTIES (path = "${input:-input.txt}");

INSERT INTO words
SELECT unnest(split(lower(line), ' ')) AS word FROM lines;

SELECT word, count(*) FROM words
WHERE word <> ''
GROUP BY word
EMIT EVERY 1 HOUR;

SUBMIT APPLICATION word_count;
