-- Looks up each purchase's city in HBase, and keeps every city's totals there.
--
--   downpour run examples/hbase_sales.cql --set url=http://localhost:8080

CREATE INPUT STREAM purchases (customer LONG, price DECIMAL(12, 2))
  SERDE CSVSerDe SOURCE FileInput PROPERTIES (path = "purchases.csv");

CREATE DATASOURCE customers SOURCE HBaseDataSource PROPERTIES (url = "${url}", table = "customers", family = "f");

CREATE OUTPUT STREAM sales (city STRING, purchases LONG, total DECIMAL(38, 2))
  SINK HBaseOutput PROPERTIES (url = "${url}", table = "sales", key = "city", family = "f");

INSERT INTO located
SELECT coalesce(c.city, 'unknown') AS city, p.price
FROM purchases p, DATASOURCE customers [SCHEMA (city STRING), QUERY ("?", p.customer)] c;

INSERT INTO sales SELECT city, count(*), sum(price) FROM located[RANGE UNBOUNDED] GROUP BY city;
