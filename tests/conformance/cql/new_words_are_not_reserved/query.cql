-- order: exact
-- expected: derived from the specification
-- The words of the extensions may be names.
CREATE INPUT STREAM session (user STRING, first INT, last INT, gap INT, view INT, temp INT)
  SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT user, first + last AS local, gap, view, temp FROM session;
SUBMIT APPLICATION new_words_are_not_reserved;
