-- A running total for each key, with one line out for each line in.
CREATE INPUT STREAM payments (id LONG, amount LONG, account STRING)
  SOURCE TCPClientInput PROPERTIES (server = "127.0.0.1", port = "${input}");

CREATE OUTPUT STREAM balances (id LONG, total LONG)
  SINK TCPClientOutput PROPERTIES (server = "127.0.0.1", port = "${output}");

INSERT INTO STREAM balances
SELECT id, sum(amount) FROM payments GROUP BY account;

SUBMIT APPLICATION latency;
