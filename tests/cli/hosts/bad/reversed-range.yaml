hosts:
  - n[1-4]
  - gpu[8-1]
#> error: reversed-range.yaml, line 3: `gpu[8-1]`: the range is reversed
#> Suggestion: write the lower bound first
