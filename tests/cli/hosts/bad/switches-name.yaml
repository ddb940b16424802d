hosts: n1
switches:
  "": 10.90.1.254
#> error: switches-name.yaml, line 3: `` can't be the name of a switch
#> Suggestion: use 1 to 64 printable characters
