-- order: exact
-- expected: derived from the specification
-- Times from text and to text, with Java's pattern letters.
CREATE INPUT STREAM s (d STRING, t STRING, n LONG)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT todate(d, 'dd/MM/yyyy'), totime(t), minute(t), second(t), tolong(totime(t)),
  totimestamp(concat('2024-03-01 ', t)), from_unixtime(n, 'yyyy/MM/dd HH'), currenttimemillis() > 1700000000000L
FROM s;
SUBMIT APPLICATION time_functions;
