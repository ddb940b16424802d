# The first format of hosts.yaml, in the Zürich hall. Every later release must read it.
network: [ib0, 10.2.0.0/16]
expect_bandwidth: 100G
user: admin
identity: keys/cluster
connect_timeout: "2.5"
accept_new: true
sudo: false
tolerance: 20%
price_per_kwh: "0.25"
kiosk: true
listen: "9500"
exclude: n03
hosts:
  - names: n[01-04]
    rack: r1
  - names: gpu[1-2]
    rack: r2
    user: ops
    port: "2222"
    expect_bandwidth: 200G
  - ops@login1:2222
  - {names: login1, address: 192.0.2.7}
ignore:
  - {kind: idle_power, hosts: n04}
  - kind: [loss, latency]
    hosts: "@r2"
  - {kind: flap, hosts: retired1}
  - kind: mtu
