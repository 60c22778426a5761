-- order: exact
-- expected: derived from the specification
-- The course's input stream. A test reads input.txt in place of the connection.
CREATE INPUT STREAM example (eventId INT, eventDesc STRING)
  COMMENT "this is a example of create input stream."
  SERDE SimpleSerDe PROPERTIES (separator = "|")
  SOURCE TCPClientInput PROPERTIES (server = "127.0.0.1", port = "9999")
  PARALLEL 2;
SELECT * FROM example;
SUBMIT APPLICATION course_tcp_client_input;
