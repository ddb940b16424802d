# A switch port of a RoCE rail was left at a smaller MTU.
site: {hosts: 6, rdma: true}
faults:
  - {at: {host: 3}, does: {drops_packets_over: 1200}, direction: in}
findings: [mtu n3 in]
says: [path MTU of 1200]
