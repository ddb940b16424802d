# All bursts retransmit, and reach their rate. One host's TCP still does when it is paced.
site: {hosts: 12}
faults:
  - {at: fabric, does: {drops_at_full_speed: 0.03}}
  - {at: {host: 9}, does: {loses_tcp: 0.015}, direction: in}
findings: [loss n09 in]
says: [TCP retransmits even when paced]
