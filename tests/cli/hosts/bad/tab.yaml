hosts:
	- n1
#> error: tab.yaml, line 2: the line is indented with a tab
#> Suggestion: YAML allows only spaces there
