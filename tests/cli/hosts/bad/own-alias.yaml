hosts: &a [n1, *a]
#> error: own-alias.yaml, line 1: the YAML is too large or too deep once its aliases are expanded: the limit is 300000 values, and 32 nested brackets
#> Suggestion: remove aliases that repeat each other, and write names as ranges
