# Two hosts have no like. Both directions are slow, and only a stated rate would show it.
site: {hosts: 2}
faults:
  - {at: {host: 1}, does: {slows_to: 0.4}}
findings: []
says: [only two hosts]
