hosts:
  - names: n[1-4]
    rak: r1
#> error: unknown-entry-key.yaml, line 3: unknown key `rak`
#> Suggestion: did you mean `rack`?
