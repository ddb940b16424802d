hosts: n1
user:
#> error: no-value.yaml, line 2: `user` has no value
#> Suggestion: give it one, or remove the line
