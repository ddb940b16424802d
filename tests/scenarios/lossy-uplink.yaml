# A dirty optic on the uplink of a rack that nobody has listed.
site: {hosts: 20, rack_size: 5}
faults:
  - {at: {uplink: 3}, does: {loses: 0.01}, direction: out}
findings: ["loss n[11-15] out"]
