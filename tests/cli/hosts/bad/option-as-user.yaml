hosts:
  - names: n1
    user: -oProxyCommand=id
#> error: option-as-user.yaml, line 3: a user name can't start with `-`, since ssh would read an option
#> Suggestion: give the name that you log in with
