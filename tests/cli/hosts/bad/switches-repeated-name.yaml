hosts: n1
switches:
  leaf1: 10.90.1.254
  leaf1: 10.90.2.254
#> error: switches-repeated-name.yaml, line 4: the key `leaf1` is given twice
#> Suggestion: keep one of the two
