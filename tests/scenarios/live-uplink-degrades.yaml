# An uplink that nobody has listed degrades in mid-run, while most cells still show the good old rates.
site: {hosts: 48, rack_size: 12}
faults:
  - {at: {uplink: 2}, does: {slows_to: 0.4}, from_second: 60, until_second: 200}
at_second:
  59: []
  150: ["slow_uplink n[13-24] both"]
  230: []
  400: []
findings: ["slow_uplink n[13-24] both"]
