-- The ten most frequent visitors of the last ten minutes, every ten seconds, read from TCP.
--
--   downpour run query.cql
--   nc 127.0.0.1 9999 < input.txt      # in another terminal
--
-- Time is that of the visits, so a window is printed once a later visit has come.

CREATE INPUT STREAM visits (ts TIMESTAMP, visitor STRING, page STRING, WATERMARK FOR ts AS ts - INTERVAL '2' SECOND)
  SERDE CSVSerDe
  SOURCE TCPServerInput PROPERTIES (address = "${address:-127.0.0.1:9999}");

CREATE OUTPUT STREAM top_ten (at TIME, place INT, visitor STRING, visits LONG)
  SERDE CSVSerDe
  SINK ConsoleOutput;

INSERT INTO top_ten
SELECT CAST(window_end AS TIME), row_number() OVER (ORDER BY count(*) DESC, visitor) AS place, visitor, count(*)
FROM visits[RANGE 10 MINUTES SLIDE EVERY 10 SECONDS]
GROUP BY visitor
QUALIFY place <= 10
ORDER BY place;

SUBMIT APPLICATION top_visitors;
