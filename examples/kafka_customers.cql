-- Keeps a copy of a database's table from Debezium's change events, and looks visitors up in it.
CREATE TABLE customers (id LONG, name STRING, credit DECIMAL(10, 2), PRIMARY KEY (id))
  SERDE DebeziumSerDe
  SOURCE KafkaInput PROPERTIES (brokers = "${brokers}", topic = "shop.public.customers", start = "earliest");

CREATE INPUT STREAM visits (customer LONG)
  SOURCE FileInput PROPERTIES (path = "visits.txt", follow = "true");

SELECT v.customer, c.name, c.credit FROM visits v LEFT JOIN customers c ON v.customer = c.id;
