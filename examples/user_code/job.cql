-- Notes each time that a user turns up in another city. The code behind the quoted names is in main.rs.

CREATE FUNCTION mask AS "com.example.Mask" PROPERTIES (keep = "1");
CREATE OPERATOR changes AS "com.example.Changes" INPUT (user STRING, city STRING) OUTPUT (user STRING, city STRING);

CREATE INPUT STREAM logins (user STRING, city STRING) SOURCE FileInput PROPERTIES (path = "${input:-logins.txt}");
CREATE OUTPUT STREAM log (user STRING, city STRING)
  SERDE "com.example.Tabs"
  SINK "com.example.Append" PROPERTIES (path = "${output:-moves.txt}");

INSERT INTO moves USING OPERATOR changes FROM logins DISTRIBUTE BY user;
INSERT INTO log SELECT mask(user), city FROM moves;

SUBMIT APPLICATION moves;
