# Two hosts have no peers. Both directions are slow, and only a configured rate would show it.
site: {hosts: 2}
faults:
  - {at: {host: 1}, does: {slows_to: 0.4}}
findings: []
says: [only two hosts]
