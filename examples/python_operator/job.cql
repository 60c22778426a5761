-- Counts words that a Python program has split off.
--
--   pip install pystorm
--   downpour run job.cql --set input=../word_count/input.txt

ADD FILE "split.py";

CREATE INPUT STREAM lines (line STRING) SERDE LineSerDe SOURCE FileInput PROPERTIES (path = "${input}");

CREATE OPERATOR splitter AS "python3 split.py" INPUT (line STRING) OUTPUT (word STRING) PROPERTIES (shortest = "3");

INSERT INTO words USING OPERATOR splitter FROM lines;

SELECT word, count(*) FROM words GROUP BY word EMIT EVERY 1 HOUR;
