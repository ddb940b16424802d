hosts:
	- n1
#> error: tab.yaml, line 2: found character that cannot start any token at line 2 column 1, while scanning for the next token
#> Suggestion: indent with spaces, and put quotes around a value that starts with `@` or has a range inside [ ] or { }
