-- order: exact
-- expected: derived from the specification
-- BinarySerDe reads fixed-width, big-endian records; the padding of a STRING is not part of it.
CREATE INPUT STREAM s (id INT, k STRING, ok BOOLEAN, t TIMESTAMP)
  SERDE BinarySerDe PROPERTIES (attributesLength = "4,6,1,8")
  SOURCE FileInput PROPERTIES (path = "input.bin");
SELECT id, k, strlength(k), ok, t FROM s;
SUBMIT APPLICATION binary_serde;
