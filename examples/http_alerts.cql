-- Takes POSTed readings, and tells a webhook of each that is too hot.
--
--   downpour run examples/http_alerts.cql --set webhook=https://example.com/alerts
--   curl localhost:9000 -H "Authorization: Bearer $(cat .downpour/http-token)" -d '{"sensor": "oven", "celsius": 251.5}'

CREATE INPUT STREAM readings (sensor STRING, celsius DECIMAL(5, 1))
  SERDE JsonSerDe SOURCE HTTPInput PROPERTIES (address = "${port:-9000}");

CREATE OUTPUT STREAM alerts (sensor STRING, celsius DECIMAL(5, 1))
  SERDE JsonSerDe SINK HTTPOutput PROPERTIES (url = "${webhook}", body = "array");

INSERT INTO alerts SELECT * FROM readings WHERE celsius > 250;
