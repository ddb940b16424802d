# The same on the uplink of a RoCE rail, where perftest counts no loss.
site: {hosts: 12, rack_size: 4, racks_configured: true, rdma: true}
faults:
  - {at: {uplink: 2}, does: {loses_long_frames: 0.02}, direction: out}
findings: ["loss n[05-08] out"]
says: [only long frames suffer]
