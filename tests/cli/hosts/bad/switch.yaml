hosts: n1
sudo: please
#> error: switch.yaml, line 2: sudo: `please` is neither true nor false
#> Suggestion: write `true` or `false`
