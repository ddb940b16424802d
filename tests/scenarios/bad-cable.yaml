# A new cable on n03 trains badly in one direction. Fifteen cells are bright, and it is one fault.
site: {hosts: 16}
faults:
  - {at: {host: 3}, does: {slows_to: 0.25}, direction: out}
findings: [slow_host n03 out]
says: [n03 sends at, confirmed by retesting]
