# Four hosts of six slow down in mid-run. They stay findings when theirs has become the usual rate.
site: {hosts: 6}
faults:
  - {at: {host: 1}, does: {slows_to: 0.3}, from_second: 30}
  - {at: {host: 3}, does: {slows_to: 0.3}, from_second: 30}
  - {at: {host: 4}, does: {slows_to: 0.3}, from_second: 30}
  - {at: {host: 6}, does: {slows_to: 0.3}, from_second: 30}
at_second:
  200: &named [slow_host n1 both, slow_host n3 both, slow_host n4 both, slow_host n6 both]
  400: *named
findings: *named
