# A bad morning: one host is slow, one loses packets, and one is routed the long way round.
# The last two have poor TCP rates as well, which is no news.
site: {hosts: 16}
faults:
  - {at: {host: 2}, does: {slows_to: 0.7}, direction: in}
  - {at: {host: 9}, does: {loses: 0.01}, direction: in}
  - {at: {host: 14}, does: {delays_micros: 1000}}
findings: [slow_host n02 in, loss n09 in, latency n14]
