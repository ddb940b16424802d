hosts: n1
switches:
  leaf1: []
#> error: switches-no-address.yaml, line 3: the switch `leaf1` has no address
#> Suggestion: list its addresses or prefixes, as in leaf2: [10.90.2.254, 10.91.32.0/24]
