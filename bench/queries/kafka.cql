-- Requests from some status up, from one topic to another, exactly once.
CREATE INPUT STREAM requests (ts LONG, user STRING, url STRING, status INT, bytes LONG, agent STRING)
  SERDE JsonSerDe
  SOURCE KafkaInput PROPERTIES (brokers = "${brokers}", topic = "${input}", start = "earliest", end = "latest");

CREATE OUTPUT STREAM chosen (ts LONG, user STRING, url STRING, bytes LONG)
  SERDE CSVSerDe
  SINK KafkaOutput PROPERTIES (brokers = "${brokers}", topic = "${output}", kafka.compression.type = "${compression}");

INSERT INTO STREAM chosen
SELECT ts, user, url, bytes FROM requests WHERE status >= CAST("${least_status}" AS INT);

SUBMIT APPLICATION chosen_requests;
