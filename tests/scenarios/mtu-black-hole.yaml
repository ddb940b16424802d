# A switch port was left at a smaller MTU. Ping works, and TCP hangs.
site: {hosts: 6}
faults:
  - {at: {host: 5}, does: {drops_packets_over: 1200}, direction: in}
findings: [mtu n5 in]
says: [path MTU of 1200]
