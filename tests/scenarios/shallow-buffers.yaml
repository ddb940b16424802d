# Switches that drop under a full-speed burst, and at no gentler pace, are healthy.
site: {hosts: 48}
faults:
  - {at: fabric, does: {drops_at_full_speed: 0.03}}
findings: []
