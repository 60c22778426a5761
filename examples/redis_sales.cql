-- Looks up each purchase's city in Redis, and keeps every city's totals there.
--
--   downpour run examples/redis_sales.cql --set url=redis://localhost:6379

CREATE INPUT STREAM purchases (customer LONG, price DECIMAL(12, 2))
  SERDE CSVSerDe SOURCE FileInput PROPERTIES (path = "purchases.csv");

CREATE DATASOURCE customers SOURCE RedisDataSource PROPERTIES (url = "${url}");

CREATE OUTPUT STREAM sales (city STRING, purchases LONG, total DECIMAL(38, 2))
  SINK RedisOutput PROPERTIES (url = "${url}", keyTemplate = "sales:{city}");

INSERT INTO located
SELECT coalesce(c.city, 'unknown') AS city, p.price
FROM purchases p, DATASOURCE customers [SCHEMA (city STRING), QUERY ("customer:?", p.customer)] c;

INSERT INTO sales SELECT city, count(*), sum(price) FROM located[RANGE UNBOUNDED] GROUP BY city;
