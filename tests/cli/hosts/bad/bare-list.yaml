# Two hosts
- n1
- n2
#> error: bare-list.yaml, line 2: the YAML has no keys
#> Suggestion: put a line `hosts:` above a YAML list, and a space after each key's colon
