-- An in-memory database: fill, index, group, rewrite and delete.
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer TEXT, note TEXT);
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 25000)
INSERT INTO orders SELECT n, 'customer-' || (n * 7919 % 4500), printf('%.*c', 20 + n % 300, 'x') FROM numbers;
CREATE INDEX by_customer ON orders(customer);
SELECT sum(length(notes)) FROM (SELECT group_concat(upper(note)) AS notes FROM orders GROUP BY customer);
UPDATE orders SET note = replace(note, 'xxxxxxxx', 'y') || customer WHERE id % 3 = 0;
DELETE FROM orders WHERE id % 5 = 0;
SELECT count(DISTINCT substr(note, -12) || customer) FROM orders;
