hosts: n1
switches:
  leaf1: 10.91.35.1/31
#> error: switches-host-bits.yaml, line 3: leaf1: `10.91.35.1/31` may mean one address or its whole subnet
#> Suggestion: write 10.91.35.1 or 10.91.35.0/31
