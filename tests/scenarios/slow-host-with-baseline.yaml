# A slow host is worse than its baseline too, and that is no second finding.
site: {hosts: 8}
baseline: true
faults:
  - {at: {host: 8}, does: {slows_to: 0.5}}
findings: [slow_host n8 both]
