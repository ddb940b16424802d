# With two hosts, the slow member may be in either bond.
site: {hosts: 2, bond_members: 2}
faults:
  - {at: {bond_member: [1, 2]}, does: {slows_to: 0.2}}
findings: ["slow_link n[1-2] both"]
