-- The figures of order_stats.cql, from Kafka into Kafka, PostgreSQL, Redis, HBase and HDFS at once. Each gets every row
-- exactly once, whatever crashes. Make the topics and tables first:
--
--   kafka-topics.sh --bootstrap-server localhost:9092 --create --topic orders
--   kafka-topics.sh --bootstrap-server localhost:9092 --create --topic totals
--   psql shop -c 'CREATE TABLE totals (bucket TEXT, sales DECIMAL(38, 2), orders BIGINT)'
--   echo "create 'totals', 'f'" | hbase shell -n
--
--   downpour generate orders --count 200000 | kafka-console-producer.sh --bootstrap-server localhost:9092 --topic orders
--   downpour run examples/order_destinations.cql --set brokers=localhost:9092 --set postgres=postgresql://ann@localhost/shop \
--     --set redis=redis://localhost --set hbase=http://localhost:8080 --set hdfs=hdfs://localhost:8020/totals \
--     --listen 8090

CREATE INPUT STREAM order_lines (
  ts TIMESTAMP, consumer STRING, product STRING, price DECIMAL(12, 2),
  country STRING, province STRING, city STRING,
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
  SERDE CSVSerDe PROPERTIES (separator = " ")
  SOURCE KafkaInput PROPERTIES (brokers = "${brokers}", topic = "orders", start = "earliest", idleTimeout = "1h");

-- One row for each window that has closed. A bucket is named like "province:2016-08-28,中国,浙江".

INSERT INTO STREAM totals
SELECT concat('day:', CAST(CAST(window_start AS DATE) AS STRING)) AS bucket, sum(price) AS sales, count(*) AS orders
FROM order_lines[RANGE 1 DAY BATCH] HAVING count(*) > 0;

INSERT INTO totals
SELECT concat('hour:', CAST(window_start AS STRING)), sum(price), count(*)
FROM order_lines[RANGE 1 HOUR BATCH] HAVING count(*) > 0;

INSERT INTO totals
SELECT concat('minute:', CAST(window_start AS STRING)), sum(price), count(*)
FROM order_lines[RANGE 1 MINUTE BATCH] HAVING count(*) > 0;

INSERT INTO totals
SELECT concat('country:', CAST(CAST(window_start AS DATE) AS STRING), ',', country), sum(price), count(*)
FROM order_lines[RANGE 1 DAY BATCH] GROUP BY country HAVING count(*) > 0;

INSERT INTO totals
SELECT concat('province:', CAST(CAST(window_start AS DATE) AS STRING), ',', country, ',', province), sum(price), count(*)
FROM order_lines[RANGE 1 DAY BATCH] GROUP BY country, province HAVING count(*) > 0;

INSERT INTO totals
SELECT concat('city:', CAST(CAST(window_start AS DATE) AS STRING), ',', country, ',', province, ',', city), sum(price), count(*)
FROM order_lines[RANGE 1 DAY BATCH] GROUP BY country, province, city HAVING count(*) > 0;

CREATE OUTPUT STREAM to_kafka (bucket STRING, sales DECIMAL(38, 2), orders LONG)
  SERDE JsonSerDe SINK KafkaOutput PROPERTIES (brokers = "${brokers}", topic = "totals", key = "bucket");
INSERT INTO to_kafka SELECT * FROM totals;

CREATE OUTPUT STREAM to_postgres (bucket STRING, sales DECIMAL(38, 2), orders LONG)
  SINK SqlOutput PROPERTIES (url = "${postgres}", table = "totals");
INSERT INTO to_postgres SELECT * FROM totals;

CREATE OUTPUT STREAM to_redis (bucket STRING, sales DECIMAL(38, 2), orders LONG)
  SINK RedisOutput PROPERTIES (url = "${redis}", keyTemplate = "totals:{bucket}");
INSERT INTO to_redis SELECT * FROM totals;

CREATE OUTPUT STREAM to_hbase (bucket STRING, sales DECIMAL(38, 2), orders LONG)
  SINK HBaseOutput PROPERTIES (url = "${hbase}", table = "totals", key = "bucket", family = "f");
INSERT INTO to_hbase SELECT * FROM totals;

CREATE OUTPUT STREAM to_hdfs (bucket STRING, sales DECIMAL(38, 2), orders LONG)
  SERDE JsonSerDe SINK FileOutput PROPERTIES (path = "${hdfs}");
INSERT INTO to_hdfs SELECT * FROM totals;
