# An example for `fabtop --hostfile hosts.yaml`. To see how it is read, with no login:
#
#     fabtop hosts --hostfile hosts.example.yaml --fold

hosts:
  - login1
  - names: node[01-16]
    rack: r1               # lets fabtop distinguish a slow uplink from slow hosts; -g r1 picks the rack
  - names: node[17-32]
    rack: r2
  - names: gpu[1-8]
    rack: r3
    user: ops
    port: 2222
    expect_bandwidth: 200G

exclude: node13            # out for repair

# Names for the switches that traces find, in place of those from reverse DNS.
switches:
  leaf1: [10.90.1.254, 10.91.16.0/24]
  leaf2: [10.90.2.254, 10.91.32.0/24]
  spine1: fd00:90::1

# Known faults. They are shown as notes, and don't set the exit code.
ignore:
  - {kind: idle_power, hosts: node07}

# Any long flag is a key, with _ for -. A flag on the command line wins.
expect_bandwidth: 100G     # checked only with bandwidth probes, which `serve` sends only with a budget
#network: ib0
#tolerance: 15
#user: admin
#identity: ~/.ssh/cluster
#ports: 40000-40100
#sudo: true
#bmc: https://%h-bmc
#bmc_login: ~/.config/fabtop/bmc-login
#budget: 2
#price_per_kwh: $0.25
#listen: 127.0.0.1:9477
