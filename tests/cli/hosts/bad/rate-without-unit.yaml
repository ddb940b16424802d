hosts: n1
expect_bandwidth: 100
#> error: rate-without-unit.yaml, line 2: expect_bandwidth: `100` has no unit
#> Suggestion: give bits per second, as in 200M, 100G or 25Gb/s
