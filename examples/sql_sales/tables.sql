CREATE TABLE customers (id INT PRIMARY KEY, city VARCHAR(80));
INSERT INTO customers VALUES (1, 'Oslo'), (2, 'Rome'), (3, 'Oslo');
CREATE TABLE sales (city VARCHAR(80) PRIMARY KEY, orders BIGINT, cents BIGINT);
