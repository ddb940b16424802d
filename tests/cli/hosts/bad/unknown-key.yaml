hosts: n[1-4]
expect_bandwith: 100G
#> error: unknown-key.yaml, line 2: unknown key `expect_bandwith`
#> Suggestion: did you mean `expect_bandwidth`?
