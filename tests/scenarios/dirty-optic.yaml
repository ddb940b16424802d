# A dirty optic loses long frames, and lets small pings through.
site: {hosts: 8}
faults:
  - {at: {host: 3}, does: {loses_long_frames: 0.02}, direction: in}
findings: [loss n3 in]
says: [of the long frames sent to it, only long frames suffer]
