-- Sales per city and minute, from one Kafka topic to another, exactly once.
--
--   downpour run examples/kafka_sales.cql --set brokers=localhost:9092

-- {"ts": 1472371200123, "city": "Oslo", "price": 299.90}
CREATE INPUT STREAM purchases (ts TIMESTAMP, city STRING, price DECIMAL(12, 2),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
  SERDE JsonSerDe
  SOURCE KafkaInput PROPERTIES (brokers = "${brokers}", topic = "purchases", groupId = "sales", start = "earliest");

CREATE OUTPUT STREAM sales (minute TIMESTAMP, city STRING, total DECIMAL(38, 2))
  SERDE JsonSerDe
  SINK KafkaOutput PROPERTIES (brokers = "${brokers}", topic = "sales", key = "city");

INSERT INTO sales
SELECT window_start, city, sum(price) FROM purchases[RANGE 1 MINUTE BATCH] GROUP BY city HAVING count(*) > 0;
