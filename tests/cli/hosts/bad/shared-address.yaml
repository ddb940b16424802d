hosts:
  - names: n[1-2]
    address: 192.0.2.1
#> error: shared-address.yaml, line 2: 2 hosts share one `address`
#> Suggestion: give each of them an entry of its own
