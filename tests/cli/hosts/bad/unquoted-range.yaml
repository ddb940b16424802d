hosts: [n[1-4], login1]
#> error: unquoted-range.yaml, line 1: `hosts: [n[1-4], login1]`: did not find expected ',' or ']' at line 1 column 10, while parsing a flow sequence at line 1 column 8
#> Suggestion: check the indentation, and put quotes around a value that starts with `@` or has a range inside [ ] or { }
