-- Passes each number on with how many its key has had so far, so that the output shows wrong state too.

CREATE INPUT STREAM numbers (n LONG, bucket LONG)
  SERDE JsonSerDe
  SOURCE KafkaInput PROPERTIES (brokers = "${brokers}", topic = "${topic}", start = "earliest");

CREATE OUTPUT STREAM counted (n LONG, seen LONG)
  SERDE JsonSerDe
  SINK KafkaOutput PROPERTIES (brokers = "${brokers}", topic = "${output}");

INSERT INTO counted SELECT max(n), count(*) FROM numbers[RANGE UNBOUNDED] GROUP BY bucket;
