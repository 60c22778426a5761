//! Bytes to rows and back: column types, their text, and the SerDes.
