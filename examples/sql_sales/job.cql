-- Looks up the city of each order's customer, and keeps a table of sales per city up to date.
--
--   sqlite3 shop.db <examples/sql_sales/tables.sql
--   downpour run examples/sql_sales/job.cql --set url=sqlite:shop.db

CREATE INPUT STREAM orders (customer INT, cents LONG)
  SOURCE FileInput PROPERTIES (path = "${input:-examples/sql_sales/orders.txt}");

CREATE DATASOURCE shop SOURCE RDBDataSource
  PROPERTIES (url = "${url}", userName = "${user:-shop}", password = "${env:DB_PASSWORD:-}", cacheTime = "1 minute");

CREATE OUTPUT STREAM sales (city STRING, orders LONG, cents LONG) SINK SqlOutput
  PROPERTIES (url = "${url}", userName = "${user:-shop}", password = "${env:DB_PASSWORD:-}",
    table = "sales", key = "city");

INSERT INTO located SELECT c.city, o.cents
FROM orders o, DATASOURCE shop [SCHEMA (city STRING), QUERY ("SELECT city FROM customers WHERE id = ?", o.customer)] c;

INSERT INTO sales SELECT city, count(*), sum(cents) FROM located[RANGE UNBOUNDED] GROUP BY city;
