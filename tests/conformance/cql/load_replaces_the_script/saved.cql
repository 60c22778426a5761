CREATE INPUT STREAM s (id INT, k STRING) SOURCE FileInput PROPERTIES (path = "input.txt");
SELECT k, id FROM s;
