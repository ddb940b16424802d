# One path through a slow uplink is far slower than the others through it.
site: {hosts: 12, rack_size: 4, racks_configured: true}
faults:
  - {at: {uplink: 1}, does: {slows_to: 0.6}}
  - {at: {link: [2, 11]}, does: {slows_to: 0.2}, direction: out}
findings: ["slow_uplink n[01-04] both", "slow_link n[02,11]"]
