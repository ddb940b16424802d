hosts:
  - names: n1
    port: 70000
#> error: port.yaml, line 3: `70000` is not a port
#> Suggestion: give a number from 1 to 65535
