-- Each account has a running total and a long note, which only its first row carries. Every row's answer needs both.
CREATE INPUT STREAM payments (id LONG, account STRING, amount LONG, note STRING)
  SOURCE FileInput PROPERTIES (path = "${input}");

CREATE OUTPUT STREAM balances (id LONG, total LONG, mark STRING)
  SINK FileOutput PROPERTIES (path = "${output}");

INSERT INTO STREAM balances
SELECT id, sum(amount), substr(max(note), 1, 8) FROM payments GROUP BY account;

SUBMIT APPLICATION spill;
