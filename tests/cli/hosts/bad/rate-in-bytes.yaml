hosts:
  - names: n1
    expect_bandwidth: 25GB/s
#> error: rate-in-bytes.yaml, line 3: `25GB/s` has an unclear unit: B is bytes, and line rates are in bits
#> Suggestion: give bits per second, as in 200M, 100G or 25Gb/s
