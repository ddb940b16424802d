hosts: n[1-4]
price-per-kwh: 0.3
#> error: dashed-key.yaml, line 2: unknown key `price-per-kwh`
#> Suggestion: did you mean `price_per_kwh`?
