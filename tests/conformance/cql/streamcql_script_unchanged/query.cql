-- order: exact
-- expected: derived from the specification
-- Quoted keys, long property names, stock class names and Storm's settings need no edit.
SET "streaming.storm.worker.number" = "2";
SET "streaming.storm.submit.islocal" = "true";
CREATE INPUT STREAM s (id INT, k STRING)
  SERDE "com.huawei.streaming.serde.SimpleSerDe" PROPERTIES ("serde.simpleserde.separator" = "|")
  SOURCE "com.huawei.streaming.operator.inputstream.TCPClientInput"
  PROPERTIES ("operator.tcpclient.server" = "127.0.0.1", "operator.tcpclient.port" = "9999") PARALLEL 2;
CREATE OUTPUT STREAM result (k STRING, n INT) SINK ConsoleOutput PARALLEL 2;
INSERT INTO STREAM result SELECT k, count(id) FROM s GROUP BY k;
SUBMIT APPLICATION streamcql_script_unchanged;
