# Every path loses long frames, so no host stands out.
site: {hosts: 6}
faults:
  - {at: fabric, does: {loses_long_frames: 0.02}}
findings: ["loss n[1-6]"]
says: [only long frames suffer]
