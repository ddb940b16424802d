hosts:
  - n1
  - rack: r1
#> error: no-names.yaml, line 3: the entry has no `names`
#> Suggestion: add `names: n[1-4]` to it
