-- Prints each payment of 1,000 or more that arrives in the queue "payments".
--
--   RABBITMQ_PASSWORD=... downpour run examples/amqp_alerts.cql --set url=amqp://ann@localhost

CREATE INPUT STREAM payments (route STRING, account STRING, amount DECIMAL(12, 2))
  SERDE JsonSerDe
  SOURCE AMQPInput PROPERTIES (url = "${url}", password = "${env:RABBITMQ_PASSWORD}", queue = "payments", keyColumn = "route");

SELECT route, account, amount FROM payments WHERE amount >= 1000;
