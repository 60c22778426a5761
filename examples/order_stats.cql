-- A shop's sales and order counts, exact to the cent: for each day, hour and minute, and each day for each country,
-- province and city. They are written to files as their windows close, and can be queried while the job runs.
--
--   downpour generate orders --count 200000 > orders.txt
--   downpour run examples/order_stats.cql --set input=orders.txt --set output=stats
--
-- input     a file, a folder, a glob, or - for standard input
-- output    a folder, which gets one folder of CSV files for each of the six outputs (default: order_stats)
-- follow    true to wait for new lines and files (default: false)
-- timezone  where days begin, such as Asia/Shanghai (default: UTC)

SET "timezone" = "${timezone:-UTC}";

-- "1472371200123" "张三" "机械键盘" "299.90" "中国" "浙江" "杭州"
-- A window closes once the orders are five seconds past its end. One that comes later still is a dead letter.
CREATE INPUT STREAM order_lines (
  ts TIMESTAMP, consumer STRING, product STRING, price DECIMAL(12, 2),
  country STRING, province STRING, city STRING,
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
  SERDE CSVSerDe PROPERTIES (separator = " ")
  SOURCE FileInput PROPERTIES (path = "${input}", follow = "${follow:-false}");

-- Files: one row for each window that has closed.

CREATE OUTPUT STREAM per_day (day DATE, sales DECIMAL(38, 2), orders LONG)
  SERDE CSVSerDe SINK FileOutput PROPERTIES (path = "${output:-order_stats}/day");
INSERT INTO per_day
SELECT CAST(window_start AS DATE), sum(price), count(*)
FROM order_lines[RANGE 1 DAY BATCH] HAVING count(*) > 0;

CREATE OUTPUT STREAM per_hour (hour TIMESTAMP, sales DECIMAL(38, 2), orders LONG)
  SERDE CSVSerDe SINK FileOutput PROPERTIES (path = "${output:-order_stats}/hour");
INSERT INTO per_hour
SELECT window_start, sum(price), count(*)
FROM order_lines[RANGE 1 HOUR BATCH] HAVING count(*) > 0;

CREATE OUTPUT STREAM per_minute (minute TIMESTAMP, sales DECIMAL(38, 2), orders LONG)
  SERDE CSVSerDe SINK FileOutput PROPERTIES (path = "${output:-order_stats}/minute");
INSERT INTO per_minute
SELECT window_start, sum(price), count(*)
FROM order_lines[RANGE 1 MINUTE BATCH] HAVING count(*) > 0;

CREATE OUTPUT STREAM per_country (day DATE, country STRING, sales DECIMAL(38, 2), orders LONG)
  SERDE CSVSerDe SINK FileOutput PROPERTIES (path = "${output:-order_stats}/country");
INSERT INTO per_country
SELECT CAST(window_start AS DATE), country, sum(price), count(*)
FROM order_lines[RANGE 1 DAY BATCH] GROUP BY country HAVING count(*) > 0;

CREATE OUTPUT STREAM per_province (day DATE, country STRING, province STRING, sales DECIMAL(38, 2), orders LONG)
  SERDE CSVSerDe SINK FileOutput PROPERTIES (path = "${output:-order_stats}/province");
INSERT INTO per_province
SELECT CAST(window_start AS DATE), country, province, sum(price), count(*)
FROM order_lines[RANGE 1 DAY BATCH] GROUP BY country, province HAVING count(*) > 0;

CREATE OUTPUT STREAM per_city (day DATE, country STRING, province STRING, city STRING, sales DECIMAL(38, 2), orders LONG)
  SERDE CSVSerDe SINK FileOutput PROPERTIES (path = "${output:-order_stats}/city");
INSERT INTO per_city
SELECT CAST(window_start AS DATE), country, province, city, sum(price), count(*)
FROM order_lines[RANGE 1 DAY BATCH] GROUP BY country, province, city HAVING count(*) > 0;

-- Views: the same figures up to the latest order, open windows included. Those by day have no window to close,
-- so they also count the orders that came too late for the files.
--
--   downpour drpc sales_by_day 2016-08-28
--   downpour query "SELECT city, sales FROM sales_by_city ORDER BY sales DESC LIMIT 3"

CREATE VIEW sales_by_day AS
SELECT CAST(ts AS DATE) AS day, sum(price) AS sales, count(*) AS orders
FROM order_lines GROUP BY day;

CREATE VIEW sales_by_hour AS
SELECT window_start AS hour, sum(price) AS sales, count(*) AS orders
FROM order_lines[RANGE 1 HOUR BATCH] RETAIN 31 DAYS;

CREATE VIEW sales_by_minute AS
SELECT window_start AS minute, sum(price) AS sales, count(*) AS orders
FROM order_lines[RANGE 1 MINUTE BATCH] RETAIN 1 DAY;

CREATE VIEW sales_by_country AS
SELECT CAST(ts AS DATE) AS day, country, sum(price) AS sales, count(*) AS orders
FROM order_lines GROUP BY day, country;

CREATE VIEW sales_by_province AS
SELECT CAST(ts AS DATE) AS day, country, province, sum(price) AS sales, count(*) AS orders
FROM order_lines GROUP BY day, country, province;

CREATE VIEW sales_by_city AS
SELECT CAST(ts AS DATE) AS day, country, province, city, sum(price) AS sales, count(*) AS orders
FROM order_lines GROUP BY day, country, province, city;

SUBMIT APPLICATION order_stats;
