hosts: n1
switches:
  leaf1: [10.90.1.254, 10.90.1.254]
#> error: switches-repeated-address.yaml, line 3: leaf1: `10.90.1.254` is given twice
#> Suggestion: keep one of the two
