"""One request from start to end, with no Nova: candidates in, a Decision out."""
