-- Writes a file's rows to Kafka as Avro, under a schema that is made from the columns and registered.
CREATE INPUT STREAM lines (id LONG, payer STRING, amount DECIMAL(10, 2), paid BOOLEAN, risk DOUBLE, due DATE, ts TIMESTAMP)
  SERDE CSVSerDe
  SOURCE FileInput PROPERTIES (path = "payments.csv");

CREATE OUTPUT STREAM payments (id LONG, payer STRING, amount DECIMAL(10, 2), paid BOOLEAN, risk DOUBLE, due DATE, ts TIMESTAMP)
  SERDE AvroSerDe PROPERTIES (registry = "${registry}")
  SINK KafkaOutput PROPERTIES (brokers = "${brokers}", topic = "payments", key = "id");

INSERT INTO payments SELECT * FROM lines;
