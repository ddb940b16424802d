all:
  host:
    n1:
#> error: group-key.yaml, line 2: unknown key `host`
#> Suggestion: did you mean `hosts`?
