# Two rails have the same NICs, and one reaches only 60% of the other.
site: {hosts: 6, rails: 2}
faults:
  - {at: fabric, does: {slows_to: 0.6}, rail: 1}
findings: ["slow_fabric n[1-6]"]
says: [on fab1, other rails]
