hosts: n1
user: a
hosts: n2
#> error: repeated-key.yaml, line 3: the key `hosts` is given twice
#> Suggestion: keep one of the two
