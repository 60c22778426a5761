-- Orders that are still unpaid after 15 minutes, with the reason if their customer is on the blacklist.
--
--   downpour run query.cql

CREATE INPUT STREAM orders (
  ts TIMESTAMP, id LONG, customer STRING, amount DECIMAL(10, 2),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
  SERDE CSVSerDe PROPERTIES (header = "true")
  SOURCE FileInput PROPERTIES (path = "${orders:-orders.csv}");

CREATE INPUT STREAM payments (ts TIMESTAMP, order_id LONG, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
  SERDE CSVSerDe PROPERTIES (header = "true")
  SOURCE FileInput PROPERTIES (path = "${payments:-payments.csv}");

CREATE TABLE blacklist (customer STRING, reason STRING, PRIMARY KEY (customer))
  SERDE CSVSerDe PROPERTIES (header = "true")
  SOURCE FileInput PROPERTIES (path = "${blacklist:-blacklist.csv}");

CREATE OUTPUT STREAM alerts (id LONG, customer STRING, amount DECIMAL(10, 2), blacklisted BOOLEAN, reason STRING)
  SERDE JsonSerDe
  SINK ConsoleOutput;

-- An order is padded with NULLs only once its 15 minutes are up.
INSERT INTO unpaid
SELECT o.id, o.customer, o.amount
FROM orders o LEFT JOIN payments p WITHIN 15 MINUTES ON o.id = p.order_id
WHERE p.order_id IS NULL;

INSERT INTO alerts
SELECT u.id, u.customer, u.amount, b.customer IS NOT NULL, b.reason
FROM unpaid u LEFT JOIN blacklist b ON u.customer = b.customer;

SUBMIT APPLICATION unpaid_orders;
