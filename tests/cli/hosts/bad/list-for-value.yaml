hosts: n1
user: [a, b]
#> error: list-for-value.yaml, line 2: expected one value, but found a list
#> Suggestion: check the indentation, and put quotes around a value that starts with `[`
