# One of the two members of a host's bond is slow, so half of the host's flows are.
site: {hosts: 8, bond_members: 2}
faults:
  - {at: {bond_member: [3, 2]}, does: {slows_to: 0.2}}
findings: [slow_host n3 both]
never_says: [oversubscription]
